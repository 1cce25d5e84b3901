"""A target is where a message leads: a link's registrable domain, or a number to call back."""

from collections.abc import Iterable

Targets = tuple[str, ...]  # A `Targets` tuple is always sorted.

# These placeholders replace a target that differs in every message of a template, such as a
# merchant's domain, or a reference number that looks like a phone number.
ANY_DOMAIN, ANY_NUMBER = "(any domain)", "(any number)"

# `SHARED_HOSTS` are link shorteners and other domains on which anyone can put a link. Such a domain
# does not say whose link it is.
SHARED_HOSTS = frozenset(
    """
    1drv.ms a.co adf.ly amzn.to app.link b.link bit.do bit.ly bitly.com bl.ink buff.ly clck.ru
    cutt.ly discord.gg dropbox.com dub.sh dwz.cn facebook.com fb.me forms.gle g.co go.ly goo.gl
    goo.su google.com instagram.com is.gd j.mp jotform.com lihi.cc lin.ee line.me linkedin.com
    linktr.ee lnk.to lnkd.in m.me office.com onelink.me ow.ly page.link qrco.de rb.gy rebrand.ly
    s.id short.gy shorturl.at surl.li t.cn t.co t.ly t.me telegram.me tiny.cc tiny.one tinyurl.com
    tr.ee typeform.com u.to url.cn urlz.fr v.gd vk.cc wa.link wa.me whatsapp.com x.com x.gd
    youtu.be youtube.com
    """.split()  # noqa: SIM905 - a list would take 70 lines
)


def is_phone_number(target: str) -> bool:
    return target[1:].isdecimal() or target == ANY_NUMBER


def is_domain(target: str) -> bool:
    return not (is_phone_number(target) or target.startswith("("))


def needs_source(target: str) -> bool:
    """Return whether a target, such as `bit.ly`, does not by itself show where a message leads.

    That is so for a domain on which anyone can put a link, and for the placeholders "(any domain)"
    and "(any number)". Two messages with such a target are taken to lead to the same place only if
    they also have the same source.
    """
    return target in SHARED_HOSTS or target in (ANY_DOMAIN, ANY_NUMBER)


def varies(targets: Targets) -> bool:
    return ANY_DOMAIN in targets or ANY_NUMBER in targets


def pattern_of(targets: Iterable[str], steady: Targets) -> Targets:
    """Replace the targets that vary between messages with "(any domain)" or "(any number)".

    `steady` has the targets that do not vary, which are kept.

    >>> pattern_of(["+12025550143", "bank.com", "shop.com"], ("bank.com",))
    ('(any domain)', '(any number)', 'bank.com')
    """
    return tuple(
        sorted(
            [
                one if one in steady else ANY_NUMBER if is_phone_number(one) else ANY_DOMAIN
                for one in targets
            ]
        )
    )


def raised(score: float, odds: float) -> float:
    """Return the score that results from multiplying a score's odds of spam by `odds`.

    >>> raised(0.5, 9)
    0.9
    """
    return odds * score / (odds * score + 1 - score)

"""Recognise hosts that many people share, such as bit.ly, and block single links on those hosts."""

import re

from smsfilter.store.hosts import with_parents
from smsfilter.store.variants.targets import SHARED_HOSTS

# `_SHARED` holds hosts that appear in block lists but must not be blocked whole, because many
# people use them: link shorteners, file and form services, and big sites that redirect visitors.
# Their subdomains, such as docs.google.com, count as shared too.
_SHARED = SHARED_HOSTS | frozenset(
    """
    adobe.com airtable.com aka.ms amazon.com apple.com archive.org awstrack.me backblazeb2.com
    baidu.com beacons.ai bing.com bio.link bio.site bitbucket.org booking.com box.com bsky.app
    calendly.com canva.com cloudflare-ipfs.com discord.com discordapp.com discordapp.net
    docsend.com docusign.com docusign.net dropboxusercontent.com eepurl.com evernote.com
    fb.com firebasestorage.googleapis.com flowcode.com forms.microsoft github.com
    githubusercontent.com gitlab.com gofile.io googleadservices.com hsforms.com hubs.ly ibb.co
    icloud.com imgur.com ipfs.io kakao.com l.ead.me list-manage.com live.com mailchi.mp
    mediafire.com medium.com mega.nz messenger.com microsoft.com microsoftonline.com naver.com
    naver.me notion.so outlook.com pastebin.com paypal.com paypal.me pinterest.com q-r.to qq.com
    reddit.com reurl.cc s.free.fr scribd.com sendgrid.net shorturl.asia signal.me snapchat.com
    storage.googleapis.com stripe.com surveymonkey.com t2m.io tally.so taplink.cc telegra.ph
    telegram.org tiktok.com twitter.com u.nu urldefense.com viber.com vk.com we.tl wetransfer.com
    x.co yahoo.com yandex.ru zoom.us
    """.split()  # noqa: SIM905 - a list would take 90 lines
)
# `_HOSTING` holds services that give each user a subdomain. One user's subdomain may be blocked,
# but the service's own domain may not, because that would block all of its users.
_HOSTING = frozenset(
    """
    000webhostapp.com amazonaws.com app.link glitch.me godaddysites.com googleusercontent.com
    mystrikingly.com onelink.me page.link sharepoint.com squarespace.com tumblr.com weebly.com
    weeblysite.com windows.net wix.com wordpress.com zendesk.com
    """.split()  # noqa: SIM905
)
_WITH_SUBDOMAINS = _SHARED - _HOSTING | {"go.onelink.me"}
_national_site = re.compile(r"(?:^|\.)(?:google|amazon)\.(?:com?\.[a-z]{2}|de|fr|es|it|nl|ca|in)$")
# A host of at most `_SHORTENER_LENGTH` characters counts as a link shortener if the link's path is
# a short code, as in zz.gd/4K5eL. This catches the shorteners that `_SHARED` does not list.
_SHORTENER_LENGTH = 8
_code = re.compile(r"/(?=[a-z]*[A-Z\d])[A-Za-z\d]{4,10}/?")
_SHORTEST_ID, _SHORTEST_NUMERIC_ID = 6, 9
_readable = re.compile(r"(?:[A-Z][a-z]++|[a-z]{2,}+)*+\d*+|[A-Z]++\d*+")


def is_shared(host: str, path: str) -> bool:
    """Return whether a rule on a link's host would block the links of other people too.

    >>> is_shared("docs.google.com", ""), is_shared("zz.gd", "/4K5eL"), is_shared("a.page.link", "")
    (True, True, False)
    """
    host = host.removeprefix("www.")
    return (
        host in _HOSTING
        or not _WITH_SUBDOMAINS.isdisjoint(with_parents(host))
        or (len(host) <= _SHORTENER_LENGTH and bool(_code.fullmatch(path)))
        or (("google." in host or "amazon." in host) and bool(_national_site.search(host)))
    )


def as_phrase(host: str, path: str) -> str | None:
    """Return the value for a phrase rule that blocks just this link, or None if that is unsafe.

    A phrase rule ignores case and also matches the start of a longer link, so `t.me/shop` would
    block `t.me/Shop_News` too. A phrase is therefore returned only if the link's path contains a
    random id or a phone number.

    >>> as_phrase("bit.ly", "/3xYzAbc"), as_phrase("t.me", "/shop")
    ('bit.ly/3xYzAbc', None)
    """
    has_id = any(
        len(word) >= _SHORTEST_NUMERIC_ID
        if word.isdecimal()
        else len(word) >= _SHORTEST_ID and not _readable.fullmatch(word)
        for word in re.findall(r"[A-Za-z\d]+", re.sub(r"%\w\w", " ", path))
    )
    return host.removeprefix("www.") + path.rstrip("/") if has_id else None

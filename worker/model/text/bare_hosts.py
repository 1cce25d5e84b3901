"""Tell a host with no "http://", such as "usps-help.top", from a missing space, as in "done.call".

Hundreds of top-level domains (called "endings" here) are also words. An ending that is a word needs
more evidence, such as a made-up name before it. So "done.call" is not a host, but "usps-help.call"
is.
"""

import re
from collections.abc import Sequence

from smsfilter.store.hosts import is_public_suffix, top_level_domains

# ruff: noqa: SIM905

# `_CERTAIN` lists top-level domains that make almost any name before them a host, even a short or
# numeric name, as in "t.co" and "10086.cn".
_CERTAIN = frozenset("com net org gov edu biz info xyz co uk cn ru tr io ly".split())
# `_POPULAR` lists top-level domains that are sold cheaply to anyone and seldom start a sentence.
# They are not treated as ordinary words.
_POPULAR = frozenset(
    "app asia bid bond buzz cam cfd cloud club cyou dev digital icu ink link live loan mobi pro "
    "monster online quest sbs shop site space store support tech top vip wang website xin".split()
)
# `_RESERVED` lists top-level domains that are kept for documentation and tests, so nobody can
# register them.
_RESERVED = ("example", "invalid", "test")
# `_SHORT_WORDS` lists country-code top-level domains that are also words, units or abbreviations.
_SHORT_WORDS = frozenset(
    "ad ag ai al am as at ba be bt by cd cm cr do et gm gn hm hr id im in is it je kg km la li ma "
    "md me ml mm mo mr ms my na ne no nu pa pm ps re rs sd si so sr st td tl to us ye".split()
)
# `_made_up` matches a name that cannot be an ordinary word, such as "usps-track": the name has a
# dash or a digit inside, or is very long.
_made_up = re.compile(r"(?=.{8})[a-z][a-z0-9]*-[a-z0-9-]{2,}|[a-z]+\d+[a-z][a-z0-9]*|[a-z0-9]{15,}")
_amount = re.compile(r"\d[\d-]*|(?=.*[A-Z])[A-Za-z]{0,3}\d+[A-Za-z]{0,3}")


def is_word(ending: str) -> bool:
    """Return whether a lower-case top-level domain is also an ordinary word, such as "call"."""
    if len(ending) == 2:
        return ending in _SHORT_WORDS
    return not (ending in _CERTAIN or ending in _POPULAR or ending.startswith("xn--"))


def may_end_a_file(host: str) -> bool:
    """Return whether a host could also be a file name, such as "bill.zip" or "a.pl"."""
    ending = host.rpartition(".")[2]
    return not (ending in _CERTAIN or ending in _POPULAR)


def starts_sentence(before: str, after: str) -> bool:
    """Return whether a dot seems to end a sentence, and so is not part of a host's name.

    `before` and `after` are the words on each side of the dot. The dot ends a sentence if `after`
    starts with a capital, as in "You have 5 AED.Top up now". The exception is when both words are
    all in capitals, as in "EVIL.TOP".
    """
    return after[0].isupper() and not (after.isupper() and before.isupper())


def is_host(labels: Sequence[str], *, has_path: bool, is_announced: bool) -> bool:
    """Return whether dot-separated words with no "http://" before them are a link's host.

    `is_announced` is True if the words follow a colon, "visit", "via" or "click".
    """
    name, written = labels[-2:]
    ending = written.lower()
    if ending not in top_level_domains():
        return has_path and ending in _RESERVED
    if ending in ("com", "org"):
        return True
    is_set_off = starts_sentence(name, written)
    if has_path:
        return not (is_word(ending) and (is_set_off or name.isdigit()))
    if len(labels) > 2:
        # A name such as "12.50.to" starts with an amount or a date, so it is not a host.
        if name.isdigit() and labels[-3][-1].isdigit():
            return False
        if is_public_suffix(f"{name}.{ending}"):
            return True
    if is_set_off:
        if written.isupper() and ending in _CERTAIN:
            return True
        return not is_word(ending) and bool(_made_up.fullmatch(name))
    if ending in _CERTAIN:
        return True
    if _amount.fullmatch(name):
        return False
    if is_word(ending):
        return written.islower() and (is_announced or bool(_made_up.fullmatch(name)))
    # A two-letter top-level domain is taken for an abbreviation if it is in capitals ("shop.DE") or
    # follows a name of fewer than three characters ("ab.de"). So neither of those is a link, but
    # "shop.de" is.
    if len(ending) == 2:
        return not written.isupper() and len(name) > 2
    return len(name) > 1

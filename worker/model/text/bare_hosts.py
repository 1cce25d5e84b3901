"""Tell a bare host, such as "usps-help.top", from a missing space, such as "done.call".

Hundreds of top-level domains are also words. The more a top-level domain (an "ending") looks like a
word, the more the name before it must look like a host.
"""

import re
from collections.abc import Sequence

from smsfilter.store.hosts import is_public_suffix, top_level_domains

# ruff: noqa: SIM905
# Any name before one of these endings counts as a host: "t.co", "10086.cn".
_CERTAIN = frozenset("com net org gov edu biz info xyz co uk cn ru tr io ly".split())
# These endings are sold cheaply to anyone, and seldom start a sentence.
_POPULAR = frozenset(
    "app asia bid bond buzz cam cfd cloud club cyou dev digital icu ink link live loan mobi pro "
    "monster online quest sbs shop site space store support tech top vip wang website xin".split()
)
_RESERVED = ("example", "invalid", "test")  # For documentation: nobody can register these.
# Countries' endings that are also everyday words, units or abbreviations.
_SHORT_WORDS = frozenset(
    "ad ag ai al am as at ba be bt by cd cm cr do et gm gn hm hr id im in is it je kg km la li ma "
    "md me ml mm mo mr ms my na ne no nu pa pm ps re rs sd si so sr st td tl to us ye".split()
)
# A name that is no word: it has a dash or a digit inside, or it is very long.
_made_up = re.compile(r"(?=.{8})[a-z][a-z0-9]*-[a-z0-9-]{2,}|[a-z]+\d+[a-z][a-z0-9]*|[a-z0-9]{15,}")
_amount = re.compile(r"\d[\d-]*|(?=.*[A-Z])[A-Za-z]{0,3}\d+[A-Za-z]{0,3}")


def is_word(ending: str) -> bool:
    """Return whether a top-level domain, in lower case, may well be a sentence's first word."""
    if len(ending) == 2:
        return ending in _SHORT_WORDS
    return not (ending in _CERTAIN or ending in _POPULAR or ending.startswith("xn--"))


def may_end_a_file(host: str) -> bool:
    """Return whether a host could as well be the name of a file, such as "bill.zip" or "a.pl"."""
    ending = host.rpartition(".")[2]
    return not (ending in _CERTAIN or ending in _POPULAR)


def starts_sentence(before: str, label: str) -> bool:
    """Return whether a label's capitals set it off from the label before, as in "AED.Top"."""
    return label[0].isupper() and not (label.isupper() and before.isupper())


def is_host(labels: Sequence[str], *, has_path: bool, is_announced: bool) -> bool:
    """Return whether words that are joined by dots, with no scheme before them, are a host.

    `is_announced` says that they follow a word such as "visit".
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
        if name.isdigit() and labels[-3][-1].isdigit():  # An amount or a date comes before.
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
    # A two-letter ending in capitals, or after a name of under three characters, is an
    # abbreviation.
    if len(ending) == 2:
        return not written.isupper() and len(name) > 2
    return len(name) > 1

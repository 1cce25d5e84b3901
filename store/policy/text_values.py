"""Validate the value of a rule that matches a message's text: a domain, a number or a phrase.

Each `check_` function returns the value in the form to store. It raises BadPolicyError if the rule
would not match what its author probably meant.
"""

import re
import unicodedata

from smsfilter.store.hosts import browser_host, is_address, is_public_suffix, top_level_domains
from smsfilter.store.policy.senders import SHORTEST_NUMBER, digits_of, is_number, to_keep
from smsfilter.store.policy.terms import BadPolicyError

# The number in a `block number` rule must have from 5 to 20 digits. A number with four digits would
# match years and one-time codes.
FEWEST_DIGITS, MOST_DIGITS = 5, 20
# In a rule, `*.` before a public suffix, as in *.top, matches every domain under that suffix.
ANY_UNDER = "*."
TOO_WIDE = "would match nearly everything"
_FEWEST_LETTERS = 4
_COMMONEST_ENDINGS = ("com", "net", "org")
_RESERVED_ENDINGS = ("example", "invalid", "test")

_regular_expression = re.compile(
    r"""
      \\[A-Za-z.+*?$()\[|/]                     # An escape: \d
    | (?<!\.)\.[*+](?!\d)                       # .* but not "Tel.+44"
    | \| | \(\? | [)\]][?*+](?!\d) | \{.*\}     # Alternatives, groups and repeats
    | \[\^ | \[[^\]]*(?:a-z|A-Z|\d-\d)[^\]]*\] | \w\[\w+\] | \[\w{2,3}\][a-z]
    | ^\^ | [^\d\s]\$$ | ^/.+/[a-z]{0,3}$       # Anchors, and /slashes/
    """,
    re.VERBOSE,
)
# `_wildcard` finds a `*`, `%` or `?` that seems to be meant as a wildcard in a phrase, as in win*,
# %prize% or pri?e. It does not match a link's query (a.example/p?id=1) or a USSD code (*123#),
# where these characters are plain text.
_wildcard = re.compile(r"[A-Za-z]\*|\*[A-Za-z]|(?<!\S)\*(?!\S)|^%.*%$|^[^/=]*[a-z]\?[a-z]")
_bracketed_dot = re.compile(r"[\[({](?:\.|dot)[\])}]")
_around_a_host = re.compile(r"^\w+\[?:\]?//|(?::\d+)?(?:[/?#].*)?$")
_path = re.compile(r"\w/[\w?#]")
_not_in_a_host = re.compile(r"[@\\\s]")
_domain = re.compile(r"(?:[a-z0-9-]{1,63}\.){0,20}[a-z][a-z0-9-]{0,62}")


def check_number(value: str, region: str | None) -> str:
    """Validate the value of a `block number` rule, and return it in the form to store."""
    digits, has_plus = digits_of(value), "+" in value
    if not is_number(value) or len(digits) > MOST_DIGITS:
        raise BadPolicyError("that is not a phone number or a short code; give one, whole")
    if len(digits) < FEWEST_DIGITS:
        raise BadPolicyError(
            f"a number of under {FEWEST_DIGITS} digits would match one-time codes and years; "
            "block it with the words around it, as a phrase"
        )
    if has_plus and len(digits) < SHORTEST_NUMBER:
        raise BadPolicyError("that is too short for a phone number, and a short code has no +")
    return to_keep("+" * has_plus + digits, region)


def check_phrase(value: str) -> str:
    """Validate the phrase of a `block phrase` rule, and return it in the form to store.

    A phrase is matched as plain words, so wildcards and regular expressions are refused.
    """
    if is_regular_expression(value) or _wildcard.search(value):
        raise BadPolicyError(
            "a phrase is plain words, and cannot be a regular expression or have a wildcard; "
            "add a rule for each wording, and leave out its punctuation"
        )
    normal = unicodedata.normalize("NFKC", value)
    letters = [one for one in normal if unicodedata.category(one)[0] in "LMN"]
    if re.fullmatch("(https?)?(www)?", "".join(letters).lower()):
        raise BadPolicyError(f"that phrase {TOO_WIDE}")
    if letters and all(map(str.isdigit, letters)):
        raise BadPolicyError("a phrase needs a letter; block digits as a number")
    # For a phrase's minimum length, a Chinese, Japanese or Korean character counts as two letters,
    # because it carries more meaning.
    if sum(1 + (unicodedata.east_asian_width(one) == "W") for one in letters) < _FEWEST_LETTERS:
        raise BadPolicyError(f"a phrase of under {_FEWEST_LETTERS} letters {TOO_WIDE}")
    return " ".join(value.split())


def check_domain(value: str, region: str | None) -> str:
    """Validate the value of a `block domain` rule, and return it in the form to store.

    The value may be a domain, an IP address, or `*.` and a public suffix.

    >>> [check_domain(one, "GB") for one in ("*.Evil.top", "*.top")]
    ['evil.top', '*.top']
    """
    mended = _bracketed_dot.sub(".", value.lower())
    if "/" in mended and _path.search(mended):
        raise BadPolicyError(
            "a domain rule blocks every link to its host; give the host alone, or block this one "
            "link as a phrase"
        )
    whole = _around_a_host.sub("", mended)
    written = whole.removeprefix(ANY_UNDER).strip(".")
    if "*" in written:
        raise BadPolicyError("that is not a domain; a * can stand only at the start, as in *.top")
    host = "" if _not_in_a_host.search(written) else browser_host(written) or ""
    # An IP address in a short form, such as "1.2.3", is accepted only after a scheme like http://.
    # A browser would read it as an address, but on its own it is more likely to be a typo.
    if is_address(host) and (host == written or "//" in mended):
        return host
    if not _domain.fullmatch(host):
        raise BadPolicyError("that is not a domain, such as example.com")
    if is_public_suffix(host):
        return _check_suffix(host, region, has_star=whole.startswith(ANY_UNDER))
    bare = host.removeprefix("www.")
    return host if bare == host or is_public_suffix(bare) else bare


def is_regular_expression(value: str) -> bool:
    """Return whether a rule's value contains regular expression syntax, such as `.*` or `[a-z]`."""
    return bool(_regular_expression.search(value))


def is_domain_name(value: str) -> bool:
    """Return whether a value looks like a domain name, and ends in a known top-level domain."""
    return bool(re.fullmatch(r"(?:[\w-]+\.)+[\w-]+", value)) and _has_known_ending(value.lower())


def _check_suffix(suffix: str, region: str | None, *, has_star: bool) -> str:
    """Validate a rule that blocks a whole public suffix, and return the value to store (*.top).

    The suffix must have been written with `*.`. Very common suffixes are always refused: com, net,
    org, and the country suffixes of the policy's region, such as uk and co.uk for GB.
    """
    if not _has_known_ending(suffix):
        raise BadPolicyError("that is not a domain, such as example.com, nor the ending of any")
    home_ending = "uk" if region == "GB" else (region or "").lower()
    is_everyday = suffix in _COMMONEST_ENDINGS or suffix.rpartition(".")[2] == home_ending
    if is_everyday or not has_star:
        raise BadPolicyError(
            f"{suffix} is a public suffix, and {TOO_WIDE} under it; block a domain such as "
            f"example.{suffix}" + f", or write *.{suffix} to block them all" * (not is_everyday)
        )
    return ANY_UNDER + suffix


def _has_known_ending(host: str) -> bool:
    ending = host.rpartition(".")[2]
    return ending in _RESERVED_ENDINGS or ending in top_level_domains()

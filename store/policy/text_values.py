"""Check the value of a rule on a message's text: a domain, a number or a phrase.

Each check returns the value as it is stored, or refuses one that could not match as it was meant.
"""

import re
import unicodedata

from smsfilter.store.hosts import browser_host, is_address, is_public_suffix, top_level_domains
from smsfilter.store.policy.senders import SHORTEST_NUMBER, digits_of, is_number, to_keep
from smsfilter.store.policy.terms import BadPolicyError

# The length of a number that a rule looks for in texts. Four digits would match years and one-time
# codes.
FEWEST_DIGITS, MOST_DIGITS = 5, 20
ANY_UNDER = "*."  # Before a public suffix, it stands for every domain under that suffix.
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
# A link's query and a USSD code, such as *123#, have these signs too, and are plain text.
_wildcard = re.compile(r"[A-Za-z]\*|\*[A-Za-z]|(?<!\S)\*(?!\S)|^%.*%$|^[^/=]*[a-z]\?[a-z]")
_bracketed_dot = re.compile(r"[\[({](?:\.|dot)[\])}]")
_around_a_host = re.compile(r"^\w+\[?:\]?//|(?::\d+)?(?:[/?#].*)?$")
_path = re.compile(r"\w/[\w?#]")
_not_in_a_host = re.compile(r"[@\\\s]")
_domain = re.compile(r"(?:[a-z0-9-]{1,63}\.){0,20}[a-z][a-z0-9-]{0,62}")


def check_number(value: str, region: str | None) -> str:
    """Check a phone number or a short code that a text may contain."""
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
    """Check a phrase, which is matched as plain words."""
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
    # A Chinese, Japanese or Korean character says as much as two letters.
    if sum(1 + (unicodedata.east_asian_width(one) == "W") for one in letters) < _FEWEST_LETTERS:
        raise BadPolicyError(f"a phrase of under {_FEWEST_LETTERS} letters {TOO_WIDE}")
    return " ".join(value.split())


def check_domain(value: str, region: str | None) -> str:
    """Check a domain, an IP address, or `*.` and a public suffix.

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
    # Without a scheme, "1.2.3" is taken as a typo, though a browser would read it as an IP address.
    if is_address(host) and (host == written or "//" in mended):
        return host
    if not _domain.fullmatch(host):
        raise BadPolicyError("that is not a domain, such as example.com")
    if is_public_suffix(host):
        return _check_suffix(host, region, has_star=whole.startswith(ANY_UNDER))
    bare = host.removeprefix("www.")
    return host if bare == host or is_public_suffix(bare) else bare


def is_regular_expression(value: str) -> bool:
    """Return whether a value has signs that mean something only in a regular expression."""
    return bool(_regular_expression.search(value))


def is_domain_name(value: str) -> bool:
    """Return whether a value is written as a domain is, and has an ending that exists."""
    return bool(re.fullmatch(r"(?:[\w-]+\.)+[\w-]+", value)) and _has_known_ending(value.lower())


def _check_suffix(suffix: str, region: str | None, *, has_star: bool) -> str:
    """Allow a whole public suffix if it is asked for with a `*`, and is not an everyday one."""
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

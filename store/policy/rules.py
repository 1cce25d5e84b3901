"""A rule, and what its value may be. One that would match nearly everything is refused."""

import hashlib
import re
import unicodedata
from datetime import timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from smsfilter.config.terminal import shown_time
from smsfilter.store.hosts import browser_host, is_address, is_public_suffix
from smsfilter.store.message import MAX_NAME_BYTES
from smsfilter.store.policy.senders import (
    canonical_prefix,
    country_code,
    digits_of,
    is_number,
    to_keep,
)
from smsfilter.store.policy.terms import BadPolicyError

Action = Literal["block", "allow"]
Kind = Literal["sender", "recipient", "domain", "number", "phrase"]
KINDS: dict[Action, tuple[Kind, ...]] = {
    "block": ("sender", "domain", "number", "phrase"),
    "allow": ("sender", "recipient"),
}
MAX_RULES = 500_000
FEWEST_DIGITS, MOST_DIGITS = 5, 20  # Of a number in the text. Four are a year, or a one-time code.
_FEWEST_LETTERS, _SHORTEST_PREFIX = 4, 3
_MAX_DURATION = timedelta(days=3650)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}
_TOO_WIDE = "would match nearly everything"


class Rule(Struct, frozen=True, gc=False):
    """A rule that blocks or allows messages, whatever their scores."""

    id: str  # It follows from the next five, so a rule that is added twice is there once.
    action: Action
    kind: Kind
    value: str
    is_prefix: bool = False  # Its value ends with the `*` that made it one.
    customer: str | None = None  # It applies to this one's messages only.
    note: str | None = None
    expires_at: int | None = None  # Unix ms, like `added_at`.
    added_at: int = 0
    added_by: str = ""
    hits: int = 0  # Counted in a key of their own, and filled in for a list.

    def describe(self, *, in_full: bool = False) -> str:
        words = f"{self.action} {self.kind} {self.value}"
        words += f" for customer {self.customer}" if self.customer else ""
        if in_full:
            words += f" until {shown_time(self.expires_at)}" if self.expires_at else ""
            words += f" ({self.note})" if self.note else ""
        return words


def identified(rule: Rule) -> Rule:
    """Return a rule with its id."""
    name = repr((rule.action, rule.kind, rule.value.casefold(), rule.is_prefix, rule.customer))
    return replace(rule, id=hashlib.blake2b(name.encode(), digest_size=6).hexdigest())


def new_rule(action: str, kind: str, value: str, customer: str | None, region: str | None) -> Rule:
    """Check a rule, and put its value in the form that it is compared in.

    >>> new_rule("block", "domain", "hxxps://WWW.Evil[.]example/", None, None).value
    'evil.example'
    """
    known_action: Any = action.strip().lower()
    known_kind: Any = kind.strip().lower()
    if known_action not in KINDS:
        raise BadPolicyError("a rule must start with block or allow")
    if known_kind not in (kinds := KINDS[known_action]):
        raise BadPolicyError(f"a rule can {known_action} only these: {', '.join(kinds)}")
    value = check_words(known_kind, value)
    if re.fullmatch(r"\d[.,]\d+E\+\d+|\d{7,}\.0", value, re.IGNORECASE):
        raise BadPolicyError("a spreadsheet has changed this number; save its column as text")
    is_prefix = known_kind in ("sender", "recipient") and value.endswith("*")
    check = _prefix if is_prefix else _CHECKS[known_kind]
    return identified(Rule("", known_action, known_kind, check(value, region), is_prefix, customer))


def check_words(name: str, value: object) -> str:
    """Return a value, a customer or a note, without the blanks around it."""
    words = str(value).strip()
    if not words:
        raise BadPolicyError(f"the {name} is empty")
    if re.search("[\ud800-\udfff\x00]", words):
        raise BadPolicyError(f"the {name} is not valid UTF-8 text")
    if len(words.encode()) > MAX_NAME_BYTES:
        raise BadPolicyError(f"the {name} is too long: the limit is {MAX_NAME_BYTES} bytes")
    return words


def duration_ms(duration: str | float | timedelta) -> int:
    """Return how long a rule lasts. A bare number is in seconds, but not in a text.

    >>> duration_ms("1.5h"), duration_ms(2)
    (5400000, 2000)
    """
    if isinstance(duration, bool) or not isinstance(duration, int | float | timedelta):
        found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", str(duration).strip().lower())
        seconds = float(found[1]) * _UNITS[found[2]] if found else 0
    else:
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not 0 < seconds <= _MAX_DURATION.total_seconds():
        raise BadPolicyError("a duration is such as 90s, 30m, 24h, 7d or 2w, and at most ten years")
    return max(1, round(1000 * seconds))


def _party(value: str, region: str | None) -> str:
    if "*" in value:
        raise BadPolicyError("a * can stand only at the end, as in +4470*")
    if re.search(r"\d{5}", value) and re.search("[,;#=\t'\"]", value):
        raise BadPolicyError("that is a number with something else; give the number alone")
    return to_keep(value, region)


def _prefix(value: str, region: str | None) -> str:
    start = canonical_prefix(_party(value[:-1], None) and value[:-1], region)
    at_home = start.removeprefix(f"+{country_code(region)}") if region else start
    if sum(map(str.isalnum, start)) < _SHORTEST_PREFIX or len(at_home) < 2:
        raise BadPolicyError(f"so short a prefix {_TOO_WIDE}; give more of it")
    return f"{start}*"


def _number(value: str, region: str | None) -> str:
    if not is_number(value) or len(digits_of(value)) > MOST_DIGITS:
        raise BadPolicyError("that is not a phone number or a short code")
    if len(digits_of(value)) < FEWEST_DIGITS:
        raise BadPolicyError(
            f"a number of under {FEWEST_DIGITS} digits would match one-time codes and years; "
            "block it with the words around it, as a phrase"
        )
    return to_keep("+" * ("+" in value) + digits_of(value), region)


def _phrase(value: str, _: str | None) -> str:
    normal = unicodedata.normalize("NFKC", value)
    letters = [one for one in normal if unicodedata.category(one)[0] in "LMN"]
    if re.fullmatch("(https?)?(www)?", "".join(letters).lower()):
        raise BadPolicyError(f"that phrase {_TOO_WIDE}")
    if letters and all(map(str.isdigit, letters)):
        raise BadPolicyError("a phrase needs a letter; block digits as a number")
    # A Chinese, Japanese or Korean character says as much as two letters.
    if sum(1 + (unicodedata.east_asian_width(one) == "W") for one in letters) < _FEWEST_LETTERS:
        raise BadPolicyError(f"a phrase of under {_FEWEST_LETTERS} letters {_TOO_WIDE}")
    return " ".join(value.split())


def _domain(value: str, _: str | None) -> str:
    mended = re.sub(r"[\[({](?:\.|dot)[\])}]", ".", value.lower())
    written = re.sub(r"^\w+\[?:\]?//|(?::\d+)?(?:[/?#].*)?$", "", mended).strip("*.")
    if re.search(r"\w/[\w?#]", mended):
        raise BadPolicyError(
            "a domain rule blocks every link to its host; give the host alone, or block this one "
            "link as a phrase"
        )
    host = "" if re.search(r"[@\\\s]", written) else browser_host(written) or ""
    # Without a scheme, "1.2.3" is a slip, though a browser would make an address of it.
    if is_address(host) and (host == written or "//" in mended):
        return host
    if not re.fullmatch(r"(?:[a-z0-9-]{1,63}\.){0,20}[a-z][a-z0-9-]{0,62}", host):
        raise BadPolicyError("that is not a domain, such as example.com")
    if is_public_suffix(host):
        raise BadPolicyError(
            f"{host} is a public suffix, and {_TOO_WIDE} under it; block a domain such as "
            f"example.{host}"
        )
    bare = host.removeprefix("www.")
    return host if is_public_suffix(bare) else bare


_CHECKS = {
    "sender": _party,
    "recipient": _party,
    "domain": _domain,
    "number": _number,
    "phrase": _phrase,
}

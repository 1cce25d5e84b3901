"""Define `Rule`, and validate new rules. A rule that is already stored is not validated again."""

import hashlib
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from smsfilter.config.terminal import shown_time
from smsfilter.store.messages.message import MAX_NAME_BYTES
from smsfilter.store.policy import party_values, text_values
from smsfilter.store.policy.senders import to_keep
from smsfilter.store.policy.terms import BadPolicyError

Action = Literal["block", "allow", "reserve"]
Kind = Literal["sender", "recipient", "customer", "domain", "number", "phrase"]
KINDS: dict[Action, tuple[Kind, ...]] = {
    "block": ("sender", "recipient", "customer", "domain", "number", "phrase"),
    "allow": ("sender", "recipient"),
    "reserve": ("sender",),
}
MAX_RULES = 500_000
_MAX_DURATION = timedelta(days=3650)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}
_spreadsheet_number = re.compile(r"\d[.,]\d+E\+\d+|\d{7,}\.0", re.IGNORECASE)
_duration = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw]|(?:second|minute|hour|day|week)s?)")
_not_text = re.compile("[\ud800-\udfff\x00]")


class Replaced(Struct, frozen=True, gc=False):
    """Holds the note, expiry, time and author of a rule that was overwritten by adding it again."""

    note: str | None
    expires_at: int | None
    added_at: int
    added_by: str

    def describe(self) -> str:
        until = (
            f"lasted until {shown_time(self.expires_at)}" if self.expires_at else "had no expiry"
        )
        note = f'the note "{self.note}"' if self.note else "no note"
        return f"the same rule by {self.added_by}, which {until} and had {note}"


class Rule(Struct, frozen=True, gc=False):
    """A rule blocks or allows messages, whatever their scores, or reserves a sender's name."""

    # `id` is a hash of `action`, `kind`, `value`, `is_prefix` and `customer`, so a rule that is
    # added twice is stored once.
    id: str
    action: Action
    kind: Kind
    value: str
    # `is_prefix` is True if `value` ends with `*`, and so matches every name that starts that way.
    is_prefix: bool = False
    # If `customer` is set, the rule applies only to that customer's messages. In a `reserve` rule,
    # `customer` is instead the customer who may use the reserved sender name.
    customer: str | None = None
    note: str | None = None
    expires_at: int | None = None  # `expires_at` and `added_at` are in Unix ms.
    added_at: int = 0
    added_by: str = ""
    # `hits` is how many messages the rule has decided. It is counted in a separate Redis key, and
    # is filled in here when rules are listed.
    hits: int = 0
    # Adding a rule that already exists overwrites the stored copy, and `replaced` then describes
    # that old copy. `replaced` is only returned to the caller who adds the rule, and is never
    # stored.
    replaced: Replaced | None = None

    def describe(self, *, in_full: bool = False) -> str:
        words = f"{self.action} {self.kind} {self.value}"
        words += f" for customer {self.customer}" if self.customer else ""
        if in_full:
            words += f" until {shown_time(self.expires_at)}" if self.expires_at else ""
            words += f" ({self.note})" if self.note else ""
        return words

    @property
    def named_customer(self) -> str | None:
        """Return the customer that this rule names, or None if it names none.

        A rule can block that customer, apply only to its messages, or reserve a sender for it.
        """
        return self.value if self.kind == "customer" else self.customer

    def is_in_force(self, now_ms: int) -> bool:
        return not self.expires_at or self.expires_at > now_ms

    def concerns(self, customer: str) -> bool:
        """Return whether this rule can affect the messages of `customer`.

        A rule that reserves a sender name affects every customer.
        """
        if self.kind == "customer":
            return self.value == customer
        return self.action == "reserve" or self.customer in (None, customer)


def identified(rule: Rule) -> Rule:
    """Return a copy of a rule with its id computed and set.

    Rules whose values differ only in case get the same id, unless the value is a customer's name.
    """
    value = rule.value if rule.kind == "customer" else rule.value.casefold()
    name = repr((rule.action, rule.kind, value, rule.is_prefix, rule.customer))
    return replace(rule, id=hashlib.blake2b(name.encode(), digest_size=6).hexdigest())


def trusted_rules(senders: Iterable[str]) -> dict[str, Rule]:
    """Return an `allow sender` rule for each name in the `trusted_senders` setting, by rule id."""
    rules = (
        Rule("", "allow", "sender", to_keep(name, None), note="trusted_senders") for name in senders
    )
    return {rule.id: rule for rule in map(identified, rules)}


def new_rule(action: str, kind: str, value: str, customer: str | None, region: str | None) -> Rule:
    """Validate a new rule, and return it with its value normalised for matching.

    Raise BadPolicyError if the rule would not match what its author probably meant, or would match
    nearly every message.

    >>> new_rule("block", "domain", "hxxps://WWW.Evil[.]example/", None, None).value
    'evil.example'
    """
    known_action: Any = action.strip().lower()
    known_kind: Any = kind.strip().lower()
    if known_action not in KINDS:
        raise BadPolicyError("a rule must start with block, allow or reserve")
    if known_kind not in (kinds := KINDS[known_action]):
        raise BadPolicyError(f"a rule can {known_action} only these: {', '.join(kinds)}")
    value = _checked_value(known_action, known_kind, check_words(known_kind, value), region)
    if known_action == "reserve" and not customer:
        raise BadPolicyError("a reservation needs the customer who holds the name")
    if known_kind == "customer":
        if customer not in (None, value):
            raise BadPolicyError("a message has only one customer; name only the one to block")
        customer = None
    is_prefix = known_kind in ("sender", "recipient") and value.endswith("*")
    return identified(Rule("", known_action, known_kind, value, is_prefix, customer))


def check_words(name: str, value: object) -> str:
    """Return a rule's value, customer or note with the surrounding whitespace stripped.

    Raise BadPolicyError if the text is empty, too long or not valid UTF-8.
    """
    words = str(value).strip()
    if not words:
        raise BadPolicyError(f"the {name} is empty")
    if _not_text.search(words):
        raise BadPolicyError(f"the {name} is not valid UTF-8 text")
    if len(words.encode()) > MAX_NAME_BYTES:
        raise BadPolicyError(f"the {name} is too long: the limit is {MAX_NAME_BYTES} bytes")
    return words


def duration_ms(duration: str | float | timedelta) -> int:
    """Convert a rule's duration to ms. A number means seconds, and a string needs a unit ("24h").

    >>> duration_ms("1.5h"), duration_ms(2)
    (5400000, 2000)
    """
    if isinstance(duration, bool) or not isinstance(duration, int | float | timedelta):
        found = re.fullmatch(_duration, str(duration).strip().lower())
        seconds = float(found[1]) * _UNITS[found[2][0]] if found else 0
    else:
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not 0 < seconds <= _MAX_DURATION.total_seconds():
        raise BadPolicyError("a duration is such as 90s, 30m, 24h, 7d or 2w, and at most ten years")
    return max(1, round(1000 * seconds))


def _checked_value(action: Action, kind: Kind, value: str, region: str | None) -> str:
    if kind == "customer":
        return party_values.check_customer(value)
    if _spreadsheet_number.fullmatch(value):
        raise BadPolicyError("a spreadsheet has changed this number; save its column as text")
    if kind == "domain":
        return text_values.check_domain(value, region)
    if kind == "number":
        return text_values.check_number(value, region)
    if kind == "phrase":
        return text_values.check_phrase(value)
    if action == "reserve":
        return party_values.check_reserved_name(value, region)
    if (action, kind) == ("block", "recipient"):
        return party_values.check_blocked_recipient(value, region)
    if value.endswith("*"):
        return party_values.check_prefix(value, region)
    return party_values.check_party(value, region, is_recipient=kind == "recipient")

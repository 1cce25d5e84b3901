"""The policy's keys, and what a worker needs of the policy to decide some messages."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from msgspec import Struct
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import Settings, Share
from smsfilter.store.messages.message import Label, Message
from smsfilter.store.policy.number_plans import country_code

Mode = Literal["block", "rules", "shadow"]


class BadPolicyError(SmsFilterError):
    """A value for the policy or for a rule is not allowed. Nothing has changed."""


def _default(name: str) -> Any:
    return Settings.model_fields[name].default


class Terms(Struct, frozen=True, forbid_unknown_fields=True):
    """The values of the policy's keys, for the namespace or for one customer."""

    mode: Mode = "block"
    spam_threshold: float = _default("spam_threshold")
    unsure_threshold: float = _default("unsure_threshold")
    max_blocked_ham: float = _default("max_blocked_ham")
    region: str | None = None
    holds: Literal["on", "off"] = "on"
    imitations: Literal["block", "ask"] = "block"


KEYS = Terms.__struct_fields__
MODES: tuple[Mode, ...] = ("shadow", "rules", "block")  # Each blocks more than the one before.


class Match(Struct, frozen=True, array_like=True):
    """The verdict that a rule gives a message."""

    verdict: Label
    reason: str
    rule: str | None = None  # Its id.


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """The policy as it applies to some messages. With it, a replay needs no rules and no clock."""

    terms: Terms = Terms()
    customers: dict[str, Terms] = {}  # The customers that have terms of their own.
    matches: dict[str, Match] = {}  # By the message's id.

    def terms_for(self, customer: str | None) -> Terms:
        return self.customers.get(customer, self.terms) if customer else self.terms

    def narrowed_to(self, messages: Sequence[Message]) -> "Policy":
        """Return a copy with only the customers and the matches that these messages need."""
        customers = {message.customer for message in messages} if self.customers else ()
        ids = {message.id for message in messages} if self.matches else ()
        return Policy(
            self.terms,
            {name: self.customers[name] for name in customers if name in self.customers},
            {name: match for name, match in self.matches.items() if name in ids},
        )


def _known_region(region: str) -> str:
    if not country_code(region.upper()):
        raise ValueError
    return region.upper()


def _checker(kind: Any) -> Callable[[object], Any]:
    folded = BeforeValidator(lambda value: str(value).strip().lower())
    return lambda value: TypeAdapter(Annotated[kind, folded]).validate_python(value)


_SCORE = _checker(Annotated[float, Field(ge=0, le=1)]), "a score from 0 to 1"
_VALUES = {
    "mode": (_checker(Mode), "block, rules or shadow"),
    "spam_threshold": _SCORE,
    "unsure_threshold": _SCORE,
    "max_blocked_ham": (_checker(Share), "a share from 0 to 1, such as 0.005 or 0.5%"),
    "region": (
        _checker(Annotated[str, AfterValidator(_known_region)]),
        "a country's two-letter code, such as GB or NG",
    ),
    "holds": (_checker(Literal["on", "off"]), "on or off"),
    "imitations": (_checker(Literal["block", "ask"]), "block or ask"),
}


def check_key(key: str) -> str:
    known = key.replace("-", "_").lower()
    if known not in KEYS:
        raise BadPolicyError(f"there is no such policy key; the keys are {', '.join(KEYS)}")
    return known


def check_value(key: str, value: object) -> str | float:
    """Return a key's value as it is stored.

    >>> check_value("max_blocked_ham", "0.5%"), check_value("region", "gb")
    (0.005, 'GB')
    """
    check, expected = _VALUES[key]
    try:
        checked: str | float = check(value)
    except ValidationError:
        raise BadPolicyError(f"{key} must be {expected}") from None
    return checked


def shown_value(key: str, value: object) -> str:
    """Return a value as people write it."""
    if key == "max_blocked_ham" and isinstance(value, float):
        return f"{100 * value:g}%"
    return "none" if value is None else str(value)

"""Define and validate the policy's keys, such as `mode` and `spam_threshold`.

Also define `Policy`, the part of the policy that a worker needs for one batch of messages.
"""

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
    """Raised when a value for the policy or for a rule is invalid. Nothing has been changed."""


def _default(name: str) -> Any:
    return Settings.model_fields[name].default


class Terms(Struct, frozen=True, forbid_unknown_fields=True):
    """Holds the value of each of the policy's keys, for the namespace or for one customer."""

    mode: Mode = "block"
    spam_threshold: float = _default("spam_threshold")
    unsure_threshold: float = _default("unsure_threshold")
    max_blocked_ham: float = _default("max_blocked_ham")
    region: str | None = None
    holds: Literal["on", "off"] = "on"
    imitations: Literal["block", "ask"] = "block"


KEYS = Terms.__struct_fields__
# `MODES` lists the policy's modes in order, from the one that blocks least to the one that blocks
# most.
MODES: tuple[Mode, ...] = ("shadow", "rules", "block")


class Match(Struct, frozen=True, array_like=True):
    """Holds the verdict that a matching rule gives a message, and the reason for the verdict."""

    verdict: Label
    reason: str
    rule: str | None = None  # `rule` is the id of the rule that matched.


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """Holds the policy's values for a batch of messages, and the rules' verdicts on the batch.

    With this object, a worker that replays the batch from the log reaches the same verdicts without
    reading the rules or the clock.
    """

    terms: Terms = Terms()
    # `customers` has the policy's values for each customer that overrides the namespace's values.
    customers: dict[str, Terms] = {}
    # `matches` maps the id of each message that a rule matched to the verdict that the rule gives.
    matches: dict[str, Match] = {}

    def terms_for(self, customer: str | None) -> Terms:
        return self.customers.get(customer, self.terms) if customer else self.terms

    def narrowed_to(self, messages: Sequence[Message]) -> "Policy":
        """Return a copy of the policy that is cut down to what applies to `messages`.

        The copy leaves out the values of other customers, and the rules' verdicts on other
        messages.
        """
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
    """Validate a value for one of the policy's keys, and return it in the form to store.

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
    """Format the value of a policy key for display, such as "0.5%" for a `max_blocked_ham`."""
    if key == "max_blocked_ham" and isinstance(value, float):
        return f"{100 * value:g}%"
    return "none" if value is None else str(value)

"""The contract's entries: what goes into `{sms}:in`, and the verdicts that come out."""

import secrets
from collections.abc import Mapping
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple
from uuid import UUID

from msgspec import Struct
from pydantic import Field, ValidationError

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.messages.message import (
    FIELD_TYPES,
    FIELDS,
    LENIENT,
    Message,
    Name,
    describe_problem,
    field_values,
    validator,
)

VerdictName = Literal["ham", "unsure", "spam"]

WARM_UP_LESSONS = 20
ID_TAKEN = "this id was used for another text"
NO_VERDICT_FOR_A_REPORT = "a report is no message, and gets no verdict"
BINARY_TEXT = "\ufffc"  # Stands for a payload that is no text, such as a WAP push or SIM data.

# A verdict's reasons.
RULE = "rule"
TRUSTED_SENDER = "trusted sender"
CAMPAIGN = "campaign"
WARM_UP = "warm-up"
UNFAMILIAR = "unfamiliar"
ESTABLISHED = "established"
SHADOW = "shadow"
BINARY = "binary"
IMITATION = "imitation"
NEW_TARGET = "new target"
SUSPECT = "suspect"

_TYPES = FIELD_TYPES | {
    "file_row": Annotated[int, LENIENT, Field(ge=1, lt=2**31)],
    "ordered_as": Annotated[str, LENIENT, Field(pattern=r"^[0-9]{1,15}-[0-9]{1,18}$")],
    "ruled_by": Annotated[Name, LENIENT],
    "erases": Annotated[int, LENIENT, Field(ge=1, lt=2**32)],
    "unaudit": Annotated[bool, LENIENT],
    "off_budget": Annotated[bool, LENIENT],
    "so_far": Annotated[bool, LENIENT],
    "grows": Annotated[bool, LENIENT],
}
_FIELD_NAMES = {name.encode(): name for name in _TYPES}
KNOWN_FIELDS = frozenset(_FIELD_NAMES)
_validate = validator(_TYPES)
# The extra fields that our own producers add to a message.
_MARKS = ("file_row", "so_far", "grows", "unaudit", "off_budget", "erases", "ruled_by")
_mark_values = attrgetter(*_MARKS)


class BadEntryError(SmsFilterError):
    """An entry breaks the contract. The message is its dead letter's reason."""


class Entry(Message):
    """A message, a late label or a report that keeps to the contract."""

    id: str = ""
    entry_id: str = ""  # Its id in the input stream, once it is there.
    # Nonzero if the entry is a file's row. For a late label, it numbers the row among the file's
    # rows with the same id and label.
    file_row: int = 0
    # If this label stands for an earlier ruling, this is that ruling's place in the order of
    # labels.
    ordered_as: str = ""
    # True for the first parts of an incomplete long message. The verdict is only written to its
    # record, and is not counted.
    so_far: bool = False
    # True for a refused long message that is sent again, under the same id, with each later part.
    # Its record is updated with the longer text.
    grows: bool = False
    # An `undo` that leaves the label, and takes the message out of the audit figures.
    unaudit: bool = False
    # An audit that the budget for blocked ham must not count: see `producer/review/audits.py`.
    off_budget: bool = False
    # For a `forget` that names no message: the `party_key` of a person whose lessons must all be
    # erased.
    erases: int = 0
    ruled_by: str = ""  # Who made this ruling, for the history.

    @property
    def order(self) -> str:
        """The entry's place among labels and rulings. Of two that disagree, the later holds."""
        return self.ordered_as or self.entry_id

    @property
    def time_ms(self) -> int:
        return sent_or_entered(self.sent_at, self.entry_id)


class Verdict(Struct, omit_defaults=True, gc=False):
    """What the filter made of a message."""

    id: str
    verdict: VerdictName
    score: float
    model: int
    reason: str | None = None
    rule: str | None = None  # The id of the rule that decided. The verdict stream leaves it out.
    campaign: str | None = None
    # The reason for a block that the mode prevented. The verdict stream leaves it out.
    shadowed: str | None = None
    variant: str | None = None  # The verdict stream leaves out this field and the next three.
    imitates: str | None = None  # The established variant that the message passes itself off as.
    is_reached: bool = False  # The ruling that decided is on another variant.
    # The factor by which the message's source and targets raised its odds of being spam.
    odds: float = 1

    @property
    def was_ruled(self) -> bool:
        return CAMPAIGN in (self.reason, self.shadowed)


class Decision(NamedTuple):
    """The part of a `Verdict` that many messages can share, with the same fields in their order."""

    verdict: VerdictName
    reason: str | None = None
    rule: str | None = None
    campaign: str | None = None
    shadowed: str | None = None
    variant: str | None = None
    imitates: str | None = None
    is_reached: bool = False
    odds: float = 1


def parse_entry(entry_id: str, names_and_values: list[bytes]) -> Entry:
    """Check an entry of the stream against the contract. An empty field counts as absent.

    >>> entry = parse_entry("1-0", [b"text", b"hi", b"label", b"Ham", b"sender", b""])
    >>> entry.id, entry.text, entry.label, entry.sender
    ('1-0', 'hi', 'ham', None)
    """
    items = iter(names_and_values)
    fields = {_FIELD_NAMES.get(name, ""): value for name, value in zip(items, items) if value}  # noqa: B905
    return _checked(entry_id, fields)


def new_entry(message: Message) -> Entry:
    """Check a message as a worker will. An id is made up here, so that a retry is harmless."""
    fields = {
        # An id or a phone number may well be an int.
        name: str(value) if name != "text" and isinstance(value, int | UUID) else value
        for name, value in zip(FIELDS, field_values(message), strict=True)
        if value is not None and (not isinstance(value, str | bytes | bool) or value)
    }
    if "text" in fields and "id" not in fields:
        fields["id"] = secrets.token_hex(12)
    return _checked("", fields)


def _checked(entry_id: str, fields: Mapping[str, object]) -> Entry:
    try:
        entry = Entry(**_validate(fields))
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("label",):
            raise _unknown_label("text" in fields) from None
        raise BadEntryError(describe_problem(problem)) from None
    entry.erases *= entry.label == "forget" and not entry.id
    if not entry.text and not ((entry.id or entry.erases) and entry.label):
        raise BadEntryError("no text, and no id for its label" if entry.label else "no text")
    if entry.label is None:
        entry.audit, entry.reporter = False, None
    elif entry.reporter:
        if entry.label not in ("spam", "ham"):
            raise BadEntryError("unknown label: a report is spam or ham")
        entry.audit = False
    elif entry.text and entry.label not in ("spam", "ham"):
        raise _unknown_label(True)
    if entry.label:
        entry.so_far = entry.grows = False
    if entry.text or entry.reporter:
        entry.scope = None
    entry.id, entry.entry_id = entry.id or entry_id, entry_id
    return entry


def _unknown_label(has_text: bool) -> BadEntryError:
    known = "spam or ham" if has_text else "spam, ham, undo or forget"
    return BadEntryError(f"unknown label: expected {known}")


def entry_fields(message: Message) -> list[str]:
    """Return a message as the input stream holds it: name, value, name, value."""
    fields: list[str] = []
    for name, value in zip(FIELDS, field_values(message), strict=True):
        if value:
            fields += (name, "1" if value is True else str(value))
    if isinstance(message, Entry) and any(marks := _mark_values(message)):
        for name, value in zip(_MARKS, marks, strict=True):
            fields += (name, "1" if value is True else str(value)) if value else ()
    return fields


def as_graded(verdict: VerdictName, reason: str | None) -> VerdictName:
    """Return the verdict that the figures count. A block that the mode prevented is `spam`."""
    return "spam" if reason == SHADOW else verdict


def sent_or_entered(sent_at: int | None, entry_id: str) -> int:
    """Return when a message was sent, which is never later than when it entered the stream."""
    entered = int(entry_id.partition("-")[0])
    return sent_at if sent_at and sent_at < entered else entered


def entry_order(entry_id: str) -> tuple[int, int]:
    """Return a key that sorts stream ids, oldest first."""
    milliseconds, _, sequence = entry_id.partition("-")
    return int(milliseconds), int(sequence)

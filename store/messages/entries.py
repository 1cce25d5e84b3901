"""The formats of the entries in the input stream and of verdicts, as in docs/contract.md."""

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
# `BINARY_TEXT` is sent as the text of a message with a binary payload, such as a WAP push or SIM
# data.
BINARY_TEXT = "\ufffc"

# These constants are the values that a verdict's `reason` field can have.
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
# `_MARKS` names the fields that smsfilter's own producers can add to an input entry, besides the
# fields of `Message`.
_MARKS = ("file_row", "so_far", "grows", "unaudit", "off_budget", "erases", "ruled_by")
_mark_values = attrgetter(*_MARKS)


class BadEntryError(SmsFilterError):
    """An input entry breaks the stream contract. The error's text is the dead letter's reason."""


class Entry(Message):
    """An input entry that has passed validation: a message, a late label or a report."""

    id: str = ""
    # `entry_id` is the entry's id in the input stream. It is empty until the entry has been added.
    entry_id: str = ""
    # `file_row` is nonzero if the entry comes from a row of a file. For a late label, it says how
    # many times the file has given this label to this id so far. For example, if two rows both
    # label m1 as spam, `file_row` is 1 for the first and 2 for the second.
    file_row: int = 0
    # When two labels disagree, the one with the later stream id wins. `ordered_as` is a stream id
    # to use for that comparison in place of `entry_id`. A worker or command sets it on a label that
    # carries out an earlier ruling, so that the label counts as sent when the ruling was.
    ordered_as: str = ""
    # `so_far` is true if the text is only the parts of a multipart message that have arrived so
    # far. The verdict is then written only to the record, and is neither published nor counted.
    so_far: bool = False
    # `grows` is true if the entry's text should replace the shorter text in the record with the
    # same id. The SMPP proxy uses this after it has refused a multipart message as spam: as each
    # later part arrives, the proxy sends the text so far again, so that the whole text is stored.
    grows: bool = False
    # With `unaudit` set, an `undo` label only takes the message out of the audit figures. The
    # message keeps its label.
    unaudit: bool = False
    # `off_budget` is true for an audit label that must not count towards the budget for blocked
    # ham. Audits draw more than their share of blocked messages, so counting every audit label
    # would overstate the blocked ham. See `is_off_budget` in producer/review/audits.py.
    off_budget: bool = False
    # The `erase` command sends an entry with the label `forget`, no message id, and `erases` set to
    # the hash (`party_key`) of a phone number or name. Workers then erase every lesson that has
    # this party as its sender, recipient or reporter.
    erases: int = 0
    ruled_by: str = ""  # `ruled_by` names the person who made the ruling, for the policy's history.

    @property
    def order(self) -> str:
        """The stream id that orders this label or ruling. If two conflict, the later one wins."""
        return self.ordered_as or self.entry_id

    @property
    def time_ms(self) -> int:
        return sent_or_entered(self.sent_at, self.entry_id)


class Verdict(Struct, omit_defaults=True, gc=False):
    """The filter's result for one message: its verdict, its score, and what decided the verdict."""

    id: str
    verdict: VerdictName
    score: float
    model: int
    reason: str | None = None
    # `rule` is the id of the rule that decided the verdict. It is not written to the verdict
    # stream.
    rule: str | None = None
    campaign: str | None = None
    # If the policy's mode prevented a block, `shadowed` is the reason that the block would have
    # had. It is not written to the verdict stream.
    shadowed: str | None = None
    # `variant`, `imitates`, `is_reached` and `odds` are not written to the verdict stream.
    variant: str | None = None
    # `imitates` is the id of the established variant that the message imitates, if any.
    imitates: str | None = None
    # `is_reached` is true if the verdict comes from a `spam` ruling on another variant of the
    # message's campaign.
    is_reached: bool = False
    # `odds` is the factor by which the message's source and targets raised its odds of being spam.
    odds: float = 1

    @property
    def was_ruled(self) -> bool:
        return CAMPAIGN in (self.reason, self.shadowed)


class Decision(NamedTuple):
    """The fields of a `Verdict` that similar messages can share: all but id, score and model.

    The fields are in the same order as in `Verdict`.
    """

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
    """Validate the raw fields of an input entry, and return an `Entry` or raise BadEntryError.

    An empty field counts as absent.

    >>> entry = parse_entry("1-0", [b"text", b"hi", b"label", b"Ham", b"sender", b""])
    >>> entry.id, entry.text, entry.label, entry.sender
    ('1-0', 'hi', 'ham', None)
    """
    items = iter(names_and_values)
    fields = {_FIELD_NAMES.get(name, ""): value for name, value in zip(items, items) if value}  # noqa: B905
    return _checked(entry_id, fields)


def new_entry(message: Message) -> Entry:
    """Validate a message before it is sent, as a worker would, and return it as an `Entry`.

    A message with a text and no id gets a random id, so that sending it twice is harmless.
    """
    fields = {
        # Convert integers and UUIDs to strings, since callers may use them for a message id or a
        # phone number.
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
    """Return a message's fields as a flat list for the input stream: name, value, name, value."""
    fields: list[str] = []
    for name, value in zip(FIELDS, field_values(message), strict=True):
        if value:
            fields += (name, "1" if value is True else str(value))
    if isinstance(message, Entry) and any(marks := _mark_values(message)):
        for name, value in zip(_MARKS, marks, strict=True):
            fields += (name, "1" if value is True else str(value)) if value else ()
    return fields


def as_graded(verdict: VerdictName, reason: str | None) -> VerdictName:
    """Return the verdict to use for the rolling figures.

    That is the verdict as published, except that a block which the policy's mode prevented counts
    as `spam`.
    """
    return "spam" if reason == SHADOW else verdict


def sent_or_entered(sent_at: int | None, entry_id: str) -> int:
    """Return when a message was sent, in Unix ms.

    That is the earlier of `sent_at` and the time at which the message entered the input stream,
    which is read from `entry_id`. If `sent_at` is absent, it is the time of entry.
    """
    entered = int(entry_id.partition("-")[0])
    return sent_at if sent_at and sent_at < entered else entered


def entry_order(entry_id: str) -> tuple[int, int]:
    """Return a key that sorts stream ids, oldest first."""
    milliseconds, _, sequence = entry_id.partition("-")
    return int(milliseconds), int(sequence)

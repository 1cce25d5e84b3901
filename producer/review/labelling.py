"""Check labels, and send or undo answers to review's questions.

The CLI, the HTTP API and the console all use this module.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import json
from msgspec.structs import replace

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.review.audits import is_off_budget
from smsfilter.producer.review.candidates import Candidate
from smsfilter.store.learning.questions import GivenAnswer, read_answer, read_questions, swap_answer
from smsfilter.store.messages.entries import Entry, entry_order, new_entry
from smsfilter.store.messages.message import Label, Message
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.policy.stored import now_ms
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import ruling_of, variant_id_of

# A review answer that no worker has applied yet counts as pending for at most `_UNDER_WAY_MS` ms.
_UNDER_WAY_MS = 600_000
_MOST_DRAWN = 1000

Send = Callable[[list[Entry]], object]


class AnsweredError(SmsFilterError):
    """Raised when someone else has already answered a review question, or has changed the answer.

    The other person's answer is kept.
    """

    def __init__(self, label: Label | None, *, is_undo: bool = False) -> None:
        done = "already answered this" + f" as {label}" * bool(label)
        if is_undo:
            done = f"changed it to {label} since" if label else "withdrawn it since"
        super().__init__(f"someone else has {done}; their answer stands")
        self.label = label


class CheckedLabel(NamedTuple):
    """A label or a subscriber's report that is about to be sent, with its message's record."""

    entry: Entry
    # `record` is None if no worker has seen the message, or if the message's record has expired.
    record: Record | None
    # `refusal`, if set, is the reason not to send the label. A worker would reject such a label as
    # a dead letter.
    refusal: str | None


def check_labels(store: Store, entries: Sequence[Entry]) -> list[CheckedLabel]:
    """Look up the message of each label in `entries`, and return the labels with their records.

    A spam or ham label for a message that was erased with `forget` also gets a `refusal`, because
    there is no text left to learn.
    """
    checked = []
    for entry, found in zip(entries, read_records(store, [e.id for e in entries]), strict=True):
        record = None if found and found.early else found
        is_erased = record and record.forgotten is not None and entry.label in ("spam", "ham")
        refusal = "this message was forgotten, so there is no text to learn" if is_erased else None
        checked.append(CheckedLabel(entry, record, refusal))
    return checked


class Asked(NamedTuple):
    """Identifies a review question, with just the fields needed to answer it or undo the answer."""

    id: str
    audit: bool = False
    drawn_before: Sequence[str] = ()
    is_ruling: bool = False

    @classmethod
    def of(cls, question: Candidate) -> "Asked":
        return cls(question.id, question.audit, question.drawn_before, bool(question.campaign))


def answer(store: Store, send: Send, asked: Asked, label: Label, by: str) -> GivenAnswer:
    """Send a person's answer to a review question as a label or a ruling, and return the answer.

    Raise AnsweredError if someone else has already answered the question.
    """
    (given, stored), now = read_answer(store, asked.id), now_ms(store)
    record = _record_of(store, asked.id)
    was, is_waiting = record.label, bool(given and _is_under_way(store, given.at, record, now))
    if given and given.is_undone and is_waiting:
        # An earlier answer to this question was undone, but no worker has applied the undo yet. So
        # the record still shows that answer's label. The label that the message had before was
        # saved with the earlier answer, so take it from there.
        was = given.was
    elif (
        given
        and not given.is_undone
        and (is_waiting or given.label == _in_force(store, record, is_ruling=given.is_ruling))
    ):
        raise AnsweredError(given.label)
    elif said := _said_elsewhere(store, asked.id, record, label, asked.is_ruling):
        raise AnsweredError(said)
    entries = _labels_for(store, asked, label, by)
    audited = [entry.id for entry in entries if entry.audit]
    given = GivenAnswer(label, now, was, asked.is_ruling, audited)
    if not swap_answer(store, id=asked.id, old=stored, new=(new := json.encode(given).decode())):
        theirs = read_answer(store, asked.id)[0]
        raise AnsweredError(theirs.label if theirs else None)
    try:
        send(entries)
    except Exception:
        swap_answer(store, id=asked.id, old=new, new=stored)
        raise
    return given


def undo(store: Store, send: Send, asked: Asked, by: str, given_at: int | None = None) -> Asked:
    """Undo an answer to a review question: its label, its ruling, and the audits sent with it.

    Return the question, so that it can be asked again. Raise AnsweredError if someone has changed
    the label or the ruling since the answer.

    To be sure of undoing one particular answer, pass its time in Unix ms as `given_at`. If the
    question's stored answer was given at another time, AnsweredError is raised.
    """
    given, stored = read_answer(store, asked.id)
    record = _record_of(store, asked.id)
    now = now_ms(store)
    if given and given.is_undone:
        return asked
    if given_at and not (given and given.at == given_at):
        raise AnsweredError(given.label if given else record.label, is_undo=True)
    if given:
        theirs = _in_force(store, record, is_ruling=given.is_ruling)
        if theirs != given.label and not _is_under_way(store, given.at, record, now):
            raise AnsweredError(theirs, is_undo=True)
        drawn = [name for name in given.audited if name != asked.id]
        asked = Asked(asked.id, asked.id in given.audited, drawn, given.is_ruling)
    entries = [
        Entry(id=name, label="undo", unaudit=True) for name in (given.audited if given else ())
    ]
    # Undoing a ruling also restores the message's earlier label, so no separate entry is sent for
    # the label.
    if asked.is_ruling:
        send([*entries, Entry(id=asked.id, label="undo", scope="campaign", ruled_by=by)])
    else:
        send([*entries, Entry(id=asked.id, label=given.was if given and given.was else "undo")])
    if given:
        undone = json.encode(replace(given, at=now, is_undone=True)).decode()
        swap_answer(store, id=asked.id, old=stored, new=undone)
    return asked


def _labels_for(store: Store, asked: Asked, label: Label, by: str) -> list[Entry]:
    """Build the input stream entries that carry the labels for one answer in review.

    If the question is an audit, its random draw may have passed over messages that already had
    labels (`drawn_before`). Each of those gets an entry too, which marks it as audited. Their
    labels are read again, because they may have been corrected since the draw.
    """
    ids = [*asked.drawn_before[:_MOST_DRAWN], asked.id]
    records = dict(zip(ids, read_records(store, ids), strict=True))
    entries = [
        Entry(id=name, label=found.label, audit=True)
        for name, found in records.items()
        if name != asked.id and found and found.label and not found.audit
    ]
    entries.append(own := new_entry(Message(id=asked.id, label=label, audit=asked.audit)))
    if asked.is_ruling:
        own.scope, own.ruled_by = "campaign", by
    for entry in entries:
        if entry.audit and entry.label == "ham" and (record := records[entry.id]):
            entry.off_budget = is_off_budget(store, entry.id, record)
    return entries


def _record_of(store: Store, message_id: str) -> Record:
    """Return a message's record with its variant filled in, or an empty record."""
    record = read_records(store, [message_id])[0] or Record()
    record.variant = variant_id_of(store, message_id, record)
    return record


def _in_force(store: Store, record: Record, *, is_ruling: bool) -> Label | None:
    """Return the label that currently applies to a message.

    If `is_ruling` is True and the message's variant has a ruling, return the ruling's label. In all
    other cases, return the message's own label.
    """
    ruling = ruling_of(store, record.variant) if is_ruling else None
    return ruling.label if ruling else record.label


def under_way(store: Store) -> set[str]:
    """Return the ids of the messages whose review answers no worker has applied yet.

    Review skips these messages, so that nobody is asked the same question again.
    """
    now = now_ms(store)
    found: Any = store.redis.zrangebyscore(
        store.keys.answered, now - _UNDER_WAY_MS, "+inf", withscores=True
    )
    ids = [name.decode() for name, _ in found]
    records = zip(ids, read_records(store, ids), found, strict=True)
    return {
        name
        for name, record, (_, at) in records
        if record and _is_under_way(store, at, record, now)
        if (given := read_answer(store, name)[0]) and not given.is_undone
    }


def _is_under_way(store: Store, given_at: float, record: Record, now: int) -> bool:
    """Return whether a review answer is still waiting for a worker to apply it.

    It stops waiting when a worker applies it, or applies a later label or ruling for the same
    message. An answer that is over ten minutes old never counts as waiting.
    """
    if entry_order(record.labelled_by or "0-0")[0] >= given_at or now - given_at >= _UNDER_WAY_MS:
        return False
    ruling = ruling_of(store, record.variant)
    return not ruling or entry_order(ruling.order)[0] < given_at


def _is_reported(store: Store, message_id: str) -> bool:
    return any(one.id == message_id and one.kind == "report" for one in read_questions(store))


def _said_elsewhere(
    store: Store, message_id: str, record: Record, label: Label, is_ruling: bool
) -> Label | None:
    """Return the conflicting label, if someone else has answered a review question meanwhile.

    For example, return "ham" if the answer is "spam", but someone has meanwhile labelled the
    message ham. Some questions ask the person to check an existing label or ruling. Their answers
    are meant to overwrite it, so None is returned.
    """
    ruling = ruling_of(store, record.variant)
    if (
        is_ruling
        and ruling
        and ruling.label not in (None, label)
        and not _is_reported(store, message_id)
    ):
        return ruling.label
    if record.label in (None, label):
        return None
    is_asked = any((q.id, q.label) == (message_id, record.label) for q in read_questions(store))
    return None if is_asked and not record.is_confirmed else record.label

"""Label messages and answer in review. The CLI, the HTTP API and the console all do so here."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import json

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.learning.questions import GivenAnswer, read_answer, read_questions, swap_answer
from smsfilter.store.messages.entries import Entry, entry_order, new_entry
from smsfilter.store.messages.message import Label, LateLabel, Message
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.policy.stored import now_ms
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import ruling_of

_UNDER_WAY_MS = 600_000  # For so long, an answer counts though no worker has taken it.
_MOST_DRAWN = 1000

Send = Callable[[list[Entry]], object]


class AnsweredError(SmsFilterError):
    """Someone else has answered this question. Their answer stands."""

    def __init__(self, label: Label | None) -> None:
        said = f" as {label}" if label else ""
        super().__init__(f"someone else has already answered this{said}; their answer stands")
        self.label = label


class CheckedLabel(NamedTuple):
    """A label or a report that is about to be sent, with what is known of its message."""

    entry: Entry
    record: Record | None  # None if no worker has seen the message, or its record has expired.
    refusal: str | None  # Why it must not be sent: it could only become a dead letter.


def check_labels(store: Store, entries: Sequence[Entry]) -> list[CheckedLabel]:
    """Return each label with its message's record, if there is one.

    A spam or ham label for a forgotten message also gets the reason why it cannot be learned.
    """
    checked = []
    for entry, found in zip(entries, read_records(store, [e.id for e in entries]), strict=True):
        record = None if found and found.early else found
        is_erased = record and record.forgotten is not None and entry.label in ("spam", "ham")
        refusal = "this message was forgotten, so there is no text to learn" if is_erased else None
        checked.append(CheckedLabel(entry, record, refusal))
    return checked


def labels_for(
    store: Store, message_id: str, label: Label, audit: bool, drawn: Sequence[str], is_ruling: bool
) -> list[Message]:
    """Build the labels for one answer. Earlier draws are read again: they may be corrected."""
    earlier = [
        Message(id=name, label=found.label, audit=True)
        for name, found in zip(drawn, read_records(store, drawn), strict=True)
        if found and found.label and not found.audit
    ]
    own = Message(id=message_id, label=label, audit=audit, scope="campaign" if is_ruling else None)
    return [*earlier, own]


def answer(
    store: Store,
    send: Send,
    message_id: str,
    label: Label | Literal["undo"],
    *,
    audit: bool = False,
    drawn: Sequence[str] = (),
    is_ruling: bool = False,
) -> None:
    """Send an answer or its `undo`. If someone else's answer stands, raise AnsweredError."""
    if label == "undo":
        _undo(store, send, message_id, is_ruling)
        return
    [record], (given, stored) = read_records(store, [message_id]), read_answer(store, message_id)
    record, now = record or Record(), now_ms(store)
    ruling = ruling_of(store, record.variant) if given and given.is_ruling else None
    stands = given and given.label in (record.label, ruling and ruling.label)
    if given and (stands or _is_under_way(store, given.at, record, now)):
        raise AnsweredError(given.label)
    if said := _said_elsewhere(store, message_id, record, label, is_ruling):
        raise AnsweredError(said)
    messages = labels_for(store, message_id, label, audit, drawn[:_MOST_DRAWN], is_ruling)
    entries, audited = [*map(new_entry, messages)], [m.id or "" for m in messages if m.audit]
    new = json.encode(GivenAnswer(label, now, record.label, is_ruling, audited)).decode()
    if not swap_answer(store, id=message_id, old=stored, new=new):
        theirs = read_answer(store, message_id)[0]
        raise AnsweredError(theirs.label if theirs else None)
    try:
        send(entries)
    except Exception:
        swap_answer(store, id=message_id, old=new, new=stored)
        raise


def _undo(store: Store, send: Send, message_id: str, is_ruling: bool) -> None:
    """Take an answer back: its label, its ruling, and the audits that came with it."""
    given, stored = read_answer(store, message_id)
    label: LateLabel = given.was if given and given.was else "undo"
    entries = [
        Entry(id=name, label="undo", unaudit=True) for name in (given.audited if given else ())
    ]
    if given.is_ruling if given else is_ruling:  # Its undo also restores the message's label.
        send([*entries, Entry(id=message_id, label="undo", scope="campaign")])
    else:
        send([*entries, Entry(id=message_id, label=label)])
    swap_answer(store, id=message_id, old=stored, new="")


def under_way(store: Store) -> set[str]:
    """Return the ids whose answers still wait for a worker, so that nobody is asked again."""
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
    }


def _is_under_way(store: Store, given_at: float, record: Record, now: int) -> bool:
    """Return whether no worker has taken an answer, or any later label or ruling, yet."""
    if entry_order(record.labelled_by or "0-0")[0] >= given_at or now - given_at >= _UNDER_WAY_MS:
        return False
    ruling = ruling_of(store, record.variant)
    return not ruling or entry_order(ruling.order)[0] < given_at


def _is_reported(store: Store, message_id: str) -> bool:
    return any(one.id == message_id and one.kind == "report" for one in read_questions(store))


def _said_elsewhere(
    store: Store, message_id: str, record: Record, label: Label, is_ruling: bool
) -> Label | None:
    """Return a label or a ruling that this answer would overwrite, unless review asks just that."""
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

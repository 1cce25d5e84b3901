"""Pick messages for a person to label: conflicts and reports, then unsure ones and audits."""

import random
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from smsfilter.store.connection import Store
from smsfilter.store.message import Label, LateLabel, Message
from smsfilter.store.questions import read_questions
from smsfilter.store.records import Record, newest_ids, read_records

_RECENT = 10_000  # Audits are drawn from this many of the newest messages.
_PAGE = 200


class Candidate(NamedTuple):
    """A message to ask a person about."""

    id: str
    record: Record
    audit: bool
    # Messages drawn just before this one, which had a label already. They count as audited along
    # with it: to pass over them would hide the mistakes that were reported.
    drawn_before: tuple[str, ...] = ()
    why: str | None = None  # For a conflict or a report.

    def labelled(self, store: Store, label: Label) -> list[Message]:
        return answered(store, self.id, label, self.audit, self.drawn_before)


def answered(
    store: Store, message_id: str, label: LateLabel, audit: bool, drawn_before: Sequence[str]
) -> list[Message]:
    """Build the labels for one answer. Earlier draws are read again: they may be corrected."""
    records = zip(drawn_before, read_records(store, drawn_before), strict=True)
    earlier = [
        Message(id=name, label=found.label, audit=True)
        for name, found in records
        if found and found.label
    ]
    return [*earlier, Message(id=message_id, label=label, audit=audit)]


def pick(
    store: Store, count: int, rng: random.Random, skip: Collection[str] = ()
) -> list[Candidate]:
    """Return up to `count` messages to review.

    Conflicts and reports come first, and take up to half of the places while others wait.
    """
    raised = _raised(store, count, skip)
    first = raised[: (count + 1) // 2]
    others = _unsure_and_audits(store, count - len(first), rng, {*skip, *(c.id for c in raised)})
    return [*raised[: count - len(others)], *others]


def _raised(store: Store, count: int, skip: Collection[str]) -> list[Candidate]:
    """Return the conflicts, and then the texts with the most reporters."""
    questions = sorted(read_questions(store), key=lambda q: (q.kind != "conflict", -q.spam - q.ham))
    by_id = {q.id: q for q in reversed(questions) if q.id and q.id not in skip}
    ids, found = [*reversed(by_id)], list[Candidate]()
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        for name, record in zip(page, read_records(store, page), strict=True):
            if (
                record
                and record.text
                and record.label == by_id[name].label
                and not record.is_confirmed
            ):
                found.append(Candidate(name, record, False, why=by_id[name].describe()))
        if len(found) >= count:
            break
    return found[:count]


def _unsure_and_audits(
    store: Store, count: int, rng: random.Random, skip: Collection[str]
) -> list[Candidate]:
    """Half are audits, shuffled in so that the reviewer cannot tell them apart."""
    recent = newest_ids(store, count=_RECENT)
    drawn = rng.sample(recent, min(len(recent), max(1000, 10 * count)))
    listed: Any = store.redis.lrange(store.keys.unsure, 0, -1)
    unsure = [found.decode() for found in rng.sample(listed, len(listed))]
    doubts = [
        Candidate(name, record, False)
        for name, record in _readable(store, unsure, skip)
        if not record.label
    ]

    audits: dict[str, Candidate] = {}
    passed: list[str] = []
    for name, record in _readable(store, drawn, skip):
        if len(audits) >= max(count - len(doubts), (count + 1) // 2):
            break
        if record.label is None:
            audits[name] = Candidate(name, record, True, tuple(passed))
            passed.clear()
        elif not record.audit:
            passed.append(name)
    to_ask = [*audits.values(), *(doubt for doubt in doubts if doubt.id not in audits)][:count]
    rng.shuffle(to_ask)
    return to_ask


def _readable(store: Store, ids: list[str], skip: Collection[str]) -> list[tuple[str, Record]]:
    """A skipped message that has a label by now is not asked about, so it can still be drawn."""
    ids = list(dict.fromkeys(ids))
    records = zip(ids, read_records(store, ids), strict=True)
    return [
        (name, record)
        for name, record in records
        if record and record.text and record.verdict and (record.label or name not in skip)
    ]

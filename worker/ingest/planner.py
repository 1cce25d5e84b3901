"""Decide what input entries mean, given the records that exist. No I/O: `commit.lua` writes it."""

import sys
from collections.abc import Mapping

from msgspec import Struct, field

from smsfilter.config.settings import Settings
from smsfilter.store.entries import (
    ID_TAKEN,
    WARM_UP,
    Entry,
    LateLabel,
    Verdict,
    entry_order,
    verdict_fields,
)
from smsfilter.store.lessons import Lesson
from smsfilter.store.records import Record, decode_record, encode_json, fingerprint
from smsfilter.worker.learning.lineage import Lineage

_THIS_PLAN = sys.maxsize  # Stands for the position that the log will give these lessons.


class Writes(Struct):
    records: list[str] = field(default_factory=list)  # Id, JSON, id, JSON, ...
    taught: list[str] = field(default_factory=list)  # The same, with no closing brace.
    forgotten: list[str] = field(default_factory=list)
    created: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    no_longer_waiting: list[str] = field(default_factory=list)
    verdicts: list[tuple[str, ...]] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)  # Entry id and reason.
    duplicates: int = 0


class Plan:
    def __init__(
        self, settings: Settings, lineage: Lineage, stored: Mapping[str, bytes | None]
    ) -> None:
        self._settings = settings
        self._lineage = lineage
        self._records = {name: decode_record(record) for name, record in stored.items() if record}
        self._writes = Writes()
        self.lessons: list[Lesson] = []

    def add(self, entry: Entry, verdict: Verdict | None) -> None:
        """An unlabelled message comes with its verdict; a labelled one gets it from the log."""
        record = self._records.get(entry.id)
        if entry.text is None:
            self._late_label(entry, record)
        elif record is None:
            self._new_message(entry, entry.text, verdict)
        elif record.early:
            self._new_message(entry, entry.text, verdict)
            self._writes.no_longer_waiting.append(entry.id)
            overtaker = Entry(record.entry, entry.id, None, None, record.early, record.audit)
            self._late_label(overtaker, self._records[entry.id])
        elif record.holds(entry.text):
            self._duplicate(entry, record)
        else:
            self._writes.refused.append((entry.entry_id, ID_TAKEN))

    def writes(self) -> Writes:
        for message_id, record in self._records.items():
            if record.taught_at == _THIS_PLAN:
                record.taught_at = 0
                self._writes.taught += (message_id, encode_json(record)[:-1].decode())
            else:
                self._writes.records += (message_id, encode_json(record).decode())
        return self._writes

    def _new_message(self, entry: Entry, text: str, verdict: Verdict | None) -> None:
        record = self._records[entry.id] = Record(entry.entry_id, text, entry.sender)
        self._writes.created.append(entry.id)
        if verdict:
            record.verdict, record.score = verdict.verdict, verdict.score
            record.model, record.reason = verdict.model, verdict.reason
            self._writes.verdicts.append(verdict_fields(verdict))
        elif entry.label == "spam" or entry.label == "ham":
            record.label = record.arrived_with = entry.label
            record.audit, record.taught_at = entry.audit, _THIS_PLAN
            key, trusted = fingerprint(entry.id), self._settings.trusts(entry.sender)
            self.lessons.append(Lesson(key, entry.id, text, entry.label, entry.audit, trusted))

    def _duplicate(self, entry: Entry, record: Record) -> None:
        self._writes.duplicates += 1
        if entry.label is None or record.forgotten is not None:
            return
        if record.arrived_with and _is_older(entry, record.arrived_by or record.entry):
            return
        is_changed = entry.label != record.arrived_with
        record.arrived_with, record.arrived_by = entry.label, entry.entry_id
        if is_changed:
            self._late_label(entry, record)
        elif record.label:
            # An unchanged label never undoes a correction. A model that lacks it learns that.
            self._label(entry, record, record.label)

    def _late_label(self, entry: Entry, record: Record | None) -> None:
        assert entry.label is not None
        if record is None or record.early:
            self._wait_for_message(entry, record)
        elif record.forgotten is not None:
            if entry.label in ("spam", "ham"):
                self._writes.refused.append((entry.entry_id, "this message was forgotten"))
        # Two workers can handle two labels in either order. The later one in the stream holds.
        elif entry.label == "forget" or not _is_older(entry, record.labelled_by):
            record.labelled_by = entry.entry_id
            self._label(entry, record, entry.label)

    def _wait_for_message(self, entry: Entry, waiting: Record | None) -> None:
        is_overruled = waiting and (waiting.early == "forget" or _is_older(entry, waiting.entry))
        if is_overruled and entry.label != "forget":
            return
        audit = entry.audit or bool(waiting and waiting.audit)
        self._records[entry.id] = Record(entry.entry_id, audit=audit, early=entry.label)
        self._writes.waiting.append(entry.id)
        if entry.label == "forget":  # The replay memory can outlast the record.
            self._withdraw(Lesson(fingerprint(entry.id), entry.id, "", "forget", late=True))

    def _label(self, entry: Entry, record: Record, label: LateLabel) -> None:
        assert record.text is not None
        is_current = self._lineage.covers(record.taught_at)
        taught = record.label if is_current else None
        if label == "undo" and record.label is None and (is_current or not record.taught_at):
            return
        # An audit that picks a labelled message must count it, or audits would miss the mistakes.
        if label == taught and (record.audit or not entry.audit):
            return

        if label != record.label:
            record.changed_by = entry.entry_id
        lesson = Lesson(
            fingerprint(entry.id), entry.id, record.text, label, late=True, replaces=taught
        )
        if label == "spam" or label == "ham":
            lesson.first = record.label is None or record.taught_at < self._lineage.reset_at
            lesson.audit = lesson.first if record.audit else entry.audit
            if record.verdict and record.score is not None and record.reason != WARM_UP:
                lesson.published = (record.verdict, record.score)
            record.label, record.audit = label, record.audit or entry.audit
            self.lessons.append(lesson)
        else:
            record.label, record.audit = None, False
            self._withdraw(lesson)
        record.taught_at = _THIS_PLAN
        if label == "forget":
            record.forgotten = fingerprint(record.text)
            record.text = record.sender = None

    def _withdraw(self, lesson: Lesson) -> None:
        if not lesson.replaces:
            lesson.text = ""  # There is nothing to unlearn, so the log needs no copy.
        if lesson.label == "forget":
            self._writes.forgotten.append(str(lesson.key))
        self.lessons.append(lesson)


def _is_older(entry: Entry, than: str | None) -> bool:
    return than is not None and entry_order(entry.entry_id) < entry_order(than)

"""Decide what input entries mean, given the records that exist. No I/O: `commit.lua` writes it."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, field

from smsfilter.config.settings import Settings
from smsfilter.store.entries import (
    WARM_UP,
    Entry,
    LateLabel,
    Verdict,
    entry_order,
    verdict_fields,
)
from smsfilter.store.lessons import Lesson
from smsfilter.store.records import Record, decode_record, encode_json, fingerprint


class Era(NamedTuple):
    """The log positions of the model's last replacement, and of the last reset."""

    generation: int = 0
    reset_at: int = 0


class Writes(Struct):
    records: list[str] = field(default_factory=list)  # Id, JSON, id, JSON, ...
    created: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    no_longer_waiting: list[str] = field(default_factory=list)
    verdicts: list[tuple[str, ...]] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)  # Entry id and reason.
    duplicates: int = 0


class Plan:
    def __init__(self, settings: Settings, era: Era, stored: Mapping[str, bytes | None]) -> None:
        self._settings = settings
        self._era = era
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
        elif record.holds(entry.id, entry.text):
            self._duplicate(entry, record)
        else:
            self._writes.refused.append((entry.entry_id, "this id was used for another text"))

    def writes(self) -> Writes:
        for message_id, record in self._records.items():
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
            record.audit, record.generation = entry.audit, self._era.generation
            key, trusted = fingerprint(entry.id, text), self._settings.trusts(entry.sender)
            self.lessons.append(Lesson(key, entry.id, text, entry.label, entry.audit, trusted))

    def _duplicate(self, entry: Entry, record: Record) -> None:
        self._writes.duplicates += 1
        if entry.label is None or record.forgotten is not None:
            return
        if entry.label == record.arrived_with:
            # An unchanged label never undoes a correction. A new generation learns the correction.
            if record.label:
                self._label(entry, record, record.label)
        elif not (record.arrived_with and _is_older(entry, record.entry)):
            record.arrived_with = entry.label
            self._late_label(entry, record)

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

    def _label(self, entry: Entry, record: Record, label: LateLabel) -> None:
        assert record.text is not None
        taught = record.label if record.generation == self._era.generation else None
        if label == "undo" and record.label is None:
            return
        # An audit that picks a labelled message must count it, or audits would miss the mistakes.
        if label == taught and (record.audit or not entry.audit):
            return

        key = fingerprint(entry.id, record.text)
        lesson = Lesson(key, entry.id, record.text, label, late=True, replaces=taught)
        self.lessons.append(lesson)
        if label != taught:
            record.changed_by = entry.entry_id
        if label == "spam" or label == "ham":
            lesson.first = record.label is None or record.generation < self._era.reset_at
            lesson.audit = lesson.first if record.audit else entry.audit
            if record.verdict and record.score is not None and record.reason != WARM_UP:
                lesson.published = (record.verdict, record.score)
            record.label, record.audit = label, record.audit or entry.audit
        else:
            lesson.text = record.text if taught else ""
            record.label, record.audit = None, False
        record.generation = self._era.generation
        if label == "forget":
            record.text, record.sender, record.forgotten = None, None, key


def _is_older(entry: Entry, than: str | None) -> bool:
    return than is not None and entry_order(entry.entry_id) < entry_order(than)

"""Decide what input entries mean, given the records that exist. No I/O.

Entries are taken strictly in order, so the outcome does not depend on how they are batched.
"""

from smsfilter.store.entries import ID_TAKEN, WARM_UP, Entry, entry_order
from smsfilter.store.lessons import Lesson, Unlabelled
from smsfilter.store.message import LateLabel, erase_private_fields, field_values
from smsfilter.store.records import UNPUBLISHED, Record, fingerprint
from smsfilter.worker.ingest.inbox import Batch, Refusal
from smsfilter.worker.ingest.plan import Effects, Plan
from smsfilter.worker.learning.lineage import Lineage

FORGOTTEN = "this message was forgotten"


def make_plan(batch: Batch, records: dict[str, Record], lineage: Lineage) -> Plan:
    """Plan some entries, and change `records` to what they will be, apart from new verdicts."""
    plan = Plan((batch[0].entry_id, batch[-1].entry_id), lineage.since)
    planner = _Planner(plan, records, lineage)
    for entry in batch:
        if isinstance(entry, Refusal):
            planner.refuse(entry, "")
        else:
            planner.add(entry)
    return plan


class _Planner:
    def __init__(self, plan: Plan, records: dict[str, Record], lineage: Lineage) -> None:
        self._plan, self._records, self._lineage = plan, records, lineage

    def add(self, entry: Entry) -> None:
        record = self._records.get(entry.id)
        if record and (reason := _reason_to_refuse(entry, record)):
            self.refuse(Refusal(entry.entry_id, reason), entry.id)
            return
        effects = self._plan.labels if entry.label else self._plan.rest
        effects.entries[entry.entry_id] = entry.id
        if entry.text is None:
            self._late_label(entry, record)
        elif record is None:
            self._new_message(entry)
        elif record.early:
            self._awaited_message(entry, record)
        elif record.entry == entry.entry_id and not (record.verdict or entry.label):
            self._score(entry)  # It was forgotten, and its worker died between the two commits.
        else:
            self._duplicate(entry, record, effects)

    def refuse(self, refusal: Refusal, message_id: str) -> None:
        self._plan.rest.entries[refusal.entry_id] = message_id
        self._plan.rest.refused.append(refusal)

    def _new_message(self, entry: Entry) -> None:
        values = field_values(entry)
        record = self._records[entry.id] = Record(*values)
        record.id, record.entry = None, entry.entry_id
        if entry.label is None:
            self._score(entry)
        else:
            record.arrived_with = entry.label
            lesson = Lesson(*values)
            lesson.key = fingerprint(entry.id)
            self._teach(lesson, record)

    def _awaited_message(self, entry: Entry, waiting: Record) -> None:
        self._new_message(entry)
        self._plan.labels.no_longer_waiting.append(entry.id)
        label = Entry(id=entry.id, label=waiting.early, audit=waiting.audit, entry_id=waiting.entry)
        self._late_label(label, self._records[entry.id])

    def _score(self, entry: Entry) -> None:
        self._plan.steps.append(Unlabelled(*field_values(entry)))
        self._plan.unlogged[entry.id] = entry.entry_id

    def _teach(self, lesson: Lesson, record: Record) -> None:
        self._plan.steps.append(lesson)
        record.taught_at = UNPUBLISHED

    def _duplicate(self, entry: Entry, record: Record, effects: Effects) -> None:
        effects.duplicates += 1
        if record.arrived_with not in (None, entry.label) and _is_older(entry, record.entry):
            # Another worker had the later copy first. Its label overrules those that lie between.
            record.labelled_by = max(record.entry, record.labelled_by or "0-0", key=entry_order)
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
        # Two workers can handle two labels in either order. The later one in the stream holds.
        elif record.forgotten is None and (
            entry.label == "forget" or not _is_older(entry, record.labelled_by)
        ):
            record.labelled_by = entry.entry_id
            self._label(entry, record, entry.label)

    def _wait_for_message(self, entry: Entry, waiting: Record | None) -> None:
        is_overruled = waiting and (waiting.early == "forget" or _is_older(entry, waiting.entry))
        if is_overruled and entry.label != "forget":
            return
        audit = entry.audit or bool(waiting and waiting.audit)
        self._records[entry.id] = Record(entry=entry.entry_id, audit=audit, early=entry.label)
        self._plan.labels.waiting.append(entry.id)
        if entry.label == "forget":  # The replay memory can outlast the record.
            key = fingerprint(entry.id)
            self._plan.steps.append(Lesson(id=entry.id, label="forget", key=key, late=True))
            self._plan.labels.forgotten.append(str(key))

    def _label(self, entry: Entry, record: Record, label: LateLabel) -> None:
        """Put a label in force on a message that has a record."""
        if label != "forget":
            self._log_if_unscored(entry.id)
        is_current = self._lineage.covers(record.taught_at)
        taught = record.label if is_current else None
        if label == "undo" and record.label is None and (is_current or not record.taught_at):
            return
        # An audit that picks a labelled message must count it, or audits would miss the mistakes.
        if label == taught and (record.audit or not entry.audit):
            return

        lesson = Lesson(*field_values(record))
        lesson.id, lesson.label, lesson.late = entry.id, label, True
        lesson.key = fingerprint(entry.id)
        lesson.replaces = taught if self._lineage.holds(lesson.key, record.taught_at) else None
        if label != record.label:
            record.changed_by = entry.entry_id
        if label == "spam" or label == "ham":
            self._grade(lesson, record, entry.audit)
            record.label, record.audit = label, record.audit or entry.audit
        else:
            self._withdraw(lesson, record)
        self._teach(lesson, record)

    def _log_if_unscored(self, message_id: str) -> None:
        """Every worker grades a label, so each needs the verdict that this plan has yet to give."""
        if entry_id := self._plan.unlogged.pop(message_id, None):
            self._plan.labels.entries[entry_id] = self._plan.rest.entries.pop(entry_id)

    def _grade(self, lesson: Lesson, record: Record, is_audit: bool) -> None:
        lesson.first = record.label is None or record.taught_at < self._lineage.reset_at
        lesson.audit = lesson.first if record.audit else is_audit
        if record.verdict and record.score is not None and record.reason != WARM_UP:
            lesson.published = (record.verdict, record.score)

    def _withdraw(self, lesson: Lesson, record: Record) -> None:
        record.label, record.audit, lesson.audit = None, False, False
        if not lesson.replaces:
            erase_private_fields(lesson)  # There is nothing to unlearn, so the log needs no copy.
        if lesson.label == "forget":
            self._plan.labels.forgotten.append(str(lesson.key))
            record.forgotten = fingerprint(record.text or "")
            erase_private_fields(record)


def _reason_to_refuse(entry: Entry, record: Record) -> str | None:
    if entry.text is None:
        has_no_text = record.forgotten is not None
        return FORGOTTEN if has_no_text and entry.label in ("spam", "ham") else None
    return None if record.early or record.holds(entry.text) else ID_TAKEN


def _is_older(entry: Entry, than: str | None) -> bool:
    return than is not None and entry_order(entry.entry_id) < entry_order(than)

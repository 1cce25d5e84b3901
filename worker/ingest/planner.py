"""Decide what input entries mean, given the records that exist. No I/O.

Entries are taken strictly in order, so the outcome does not depend on how they are batched.
"""

from collections.abc import Mapping

from smsfilter.store.entries import ID_TAKEN, WARM_UP, Entry, entry_order
from smsfilter.store.lessons import Lesson, Unlabelled
from smsfilter.store.message import LateLabel, erase_private_fields, field_values
from smsfilter.store.records import UNPUBLISHED, Record, Taught, fingerprint, message_key
from smsfilter.worker.ingest.inbox import Batch, Refusal
from smsfilter.worker.ingest.plan import Plan
from smsfilter.worker.learning.lineage import Lineage

FORGOTTEN = "this message was forgotten"


def make_plan(
    batch: Batch,
    records: dict[str, Record],
    lineage: Lineage,
    taught: Mapping[str, Taught] | None = None,
) -> Plan:
    """Plan some entries, and change `records` to what they will be, apart from new verdicts.

    `taught` has what is left of files' rows whose records have expired.
    """
    plan = Plan((batch[0].entry_id, batch[-1].entry_id), lineage.since)
    planner = _Planner(plan, records, lineage, taught or {})
    for entry in batch:
        if isinstance(entry, Refusal):
            planner.refuse(entry, "")
        else:
            planner.add(entry)
    return plan


class _Planner:
    def __init__(
        self, plan: Plan, records: dict[str, Record], lineage: Lineage, taught: Mapping[str, Taught]
    ) -> None:
        self._plan, self._records, self._lineage, self._taught = plan, records, lineage, taught

    def add(self, entry: Entry) -> None:
        record = self._records.get(entry.id)
        if record and (reason := _reason_to_refuse(entry, record)):
            self.refuse(Refusal(entry.entry_id, reason), entry.id)
            return
        effects = self._plan.labels if entry.label else self._plan.rest
        effects.entries[entry.entry_id] = entry.id
        if entry.label == "forget" or (record and record.is_forgotten):
            self._erase_copies(entry.id)
        if entry.text is None and entry.file_row:
            self._late_label_in_file(entry, record)
        elif entry.text is None:
            self._late_label(entry, record)
        elif record is None:
            self._new_message(entry)
        elif record.early:
            self._awaited_message(entry, record)
        elif _is_half_done(entry, record):
            self._score(entry)
        else:
            effects.duplicates += 1
            self._copy(entry, record)

    def refuse(self, refusal: Refusal, message_id: str) -> None:
        self._plan.rest.entries[refusal.entry_id] = message_id
        self._plan.rest.refused.append(refusal)

    def _erase_copies(self, message_id: str) -> None:
        """In both commits, since a copy is erased only once its own entry is finished."""
        self._plan.labels.to_erase.append(message_id)
        self._plan.rest.to_erase.append(message_id)

    def _new_message(self, entry: Entry) -> None:
        values = field_values(entry)
        record = self._records[entry.id] = Record(*values)
        record.id, record.entry = None, entry.entry_id
        past = self._taught.get(entry.id)
        if past and past.text in (None, fingerprint(entry.text or "")):
            self._revive(entry, record, past)
        elif entry.label is None:
            self._score(entry)
        else:
            record.arrived_with, record.in_file = entry.label, bool(entry.file_row)
            lesson = Lesson(*values)
            lesson.key = message_key(entry.id)
            self._teach(lesson, record)

    def _revive(self, entry: Entry, record: Record, past: Taught) -> None:
        """Give a row whose record has expired a new verdict, and treat its label as a copy's."""
        record.label, record.audit, record.taught_at = past.label, past.audit, past.taught_at
        record.arrived_with = entry.label if past.arrived_with == "unknown" else past.arrived_with
        record.file_labels, record.in_file, record.is_revived = past.file_labels, True, True
        self._score(entry)
        if past.is_forgotten:
            self._erase_copies(entry.id)
            record.forgotten, record.label = fingerprint(entry.text or ""), None
            erase_private_fields(record)
        self._copy(entry, record)

    def _awaited_message(self, entry: Entry, waiting: Record) -> None:
        self._new_message(entry)
        self._plan.labels.no_longer_waiting.append(entry.id)
        label = Entry(id=entry.id, label=waiting.early, audit=waiting.audit, entry_id=waiting.entry)
        record, counts = self._records[entry.id], waiting.file_labels or {}
        label.file_row = counts.get(label.label or "", 0)
        (self._late_label_in_file if label.file_row else self._late_label)(label, record)
        if counts:
            record.file_labels, record.in_file = counts | (record.file_labels or {}), True

    def _score(self, entry: Entry) -> None:
        step = Unlabelled(*field_values(entry))
        if entry.label:  # A revived row, which is not finished until it has its verdict.
            step.label, step.audit = None, False
            self._plan.rest.entries[entry.entry_id] = self._plan.labels.entries.pop(entry.entry_id)
        self._plan.steps.append(step)
        self._plan.unlogged[entry.id] = entry.entry_id

    def _teach(self, lesson: Lesson, record: Record) -> None:
        self._plan.steps.append(lesson)
        record.taught_at = UNPUBLISHED

    def _copy(self, entry: Entry, record: Record) -> None:
        """Take the label of a message that has come before."""
        if record.arrived_with not in (None, entry.label) and _is_older(entry, record.entry):
            # Another worker had the later copy first. Its label overrules those that lie between.
            record.labelled_by = max(record.entry, record.labelled_by or "0-0", key=entry_order)
        if entry.label is None or record.forgotten is not None:
            return
        if record.arrived_with and _is_older(entry, record.arrived_by or record.entry):
            return
        is_changed = entry.label != record.arrived_with
        record.arrived_with, record.arrived_by = entry.label, entry.entry_id
        record.in_file |= bool(entry.file_row)
        if is_changed:
            self._late_label(entry, record)
        elif record.label:
            # An unchanged label never undoes a correction. A model that lacks it learns that.
            self._label(entry, record, record.label)

    def _late_label_in_file(self, entry: Entry, record: Record | None) -> None:
        """Take a file's late label, unless it has come before: then it undoes no correction."""
        assert entry.label is not None
        counts = (record and record.file_labels) or {}
        if entry.label == "forget" or entry.file_row > counts.get(entry.label, 0):
            self._late_label(entry, record)
            record = self._records[entry.id]
            record.file_labels, record.in_file = counts | {entry.label: entry.file_row}, True
        elif record and record.label:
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
        self._records[entry.id] = Record(
            entry=entry.entry_id,
            audit=audit,
            early=entry.label,
            file_labels=waiting.file_labels if waiting else None,
        )
        self._plan.labels.waiting.append(entry.id)
        if entry.label == "forget":  # The replay memory can outlast the record.
            key = message_key(entry.id)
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
        lesson.key = message_key(entry.id)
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
        is_fair = record.reason != WARM_UP and (lesson.first or not record.is_revived)
        if record.verdict and record.score is not None and is_fair:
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


def _is_half_done(entry: Entry, record: Record) -> bool:
    """Return whether a worker died after it wrote this entry's record, and before its verdict."""
    is_unscored = record.entry == entry.entry_id and not record.verdict
    return is_unscored and (record.is_revived or not entry.label)


def _is_older(entry: Entry, than: str | None) -> bool:
    return than is not None and entry_order(entry.entry_id) < entry_order(than)

"""Work out how each label changes its message's record, and which lesson the model must learn.

This module does no I/O.
"""

from collections.abc import Mapping
from functools import cached_property

from smsfilter.store.learning.lessons import Lesson, Report
from smsfilter.store.messages.entries import WARM_UP, Entry, as_graded, entry_order
from smsfilter.store.messages.message import LateLabel, erase_private_fields, field_values
from smsfilter.store.messages.records import UNPUBLISHED, Record, Taught, fingerprint, message_key
from smsfilter.store.messages.rows import is_running_hash, text_key
from smsfilter.store.policy.senders import party_keys
from smsfilter.store.variants.variant import campaign_of
from smsfilter.worker.ingest.plan import Plan
from smsfilter.worker.learning.lineage import Lineage

_MAX_REPORTS = 20  # A message's record keeps the reports of at most `_MAX_REPORTS` subscribers.


class Labels:
    """Applies labels to their messages' records, and adds the resulting work to a `Plan`.

    Each label either becomes a lesson, is stored until its message arrives, or has no effect.
    """

    def __init__(
        self, plan: Plan, records: dict[str, Record], lineage: Lineage, taught: Mapping[str, Taught]
    ) -> None:
        self._plan, self._records, self._lineage, self._taught = plan, records, lineage, taught

    @cached_property
    def forgotten_texts(self) -> set[int]:
        """The hashes of forgotten texts, for messages that were read from a file with no ids.

        If such a file is edited and sent again, a row can get a new id, so only its text shows that
        it was forgotten.
        """
        records = self._records.items()
        return {r.forgotten for name, r in records if r.forgotten and is_running_hash(name)}

    def teach(self, lesson: Lesson, record: Record) -> None:
        self._plan.steps.append(lesson)
        record.taught_at = UNPUBLISHED

    def of_a_copy(self, entry: Entry, record: Record) -> None:
        """Apply the label of a duplicate, which is an entry whose message already has a record."""
        if record.arrived_with not in (None, entry.label) and _is_older(entry, record.entry):
            # The same message was sent twice with different labels, and the later label must win.
            # This entry is the earlier copy, but another worker has already processed the later
            # copy. Set `labelled_by` to the later copy's stream id, so that this entry's label is
            # ignored as out of date.
            record.labelled_by = max(record.entry, record.labelled_by or "0-0", key=entry_order)
        if entry.label is None or record.forgotten is not None:
            return
        if record.arrived_with and _is_older(entry, record.arrived_by or record.entry):
            return
        is_changed = entry.label != record.arrived_with
        if is_changed:
            record.first_arrived_with = record.label_on_arrival or "none"
        record.arrived_with, record.arrived_by = entry.label, entry.entry_id
        record.in_file |= bool(entry.file_row)
        if is_changed:
            was_confirmed = record.is_confirmed
            self._late(entry, record)
            # A label counts as confirmed when a person gives the message that same label again. A
            # duplicate of the message must not confirm its label, because the duplicate may just
            # come from an exported file that was sent back in.
            record.is_confirmed &= was_confirmed
        elif record.label:
            # A duplicate must not undo a correction. For example, a message comes labelled ham,
            # someone corrects it to spam, and the message comes again, still labelled ham. So apply
            # the record's label (spam). If the model has already learned that, nothing changes.
            self._label(entry, record, record.label)

    def late(self, entry: Entry, record: Record | None) -> None:
        """Apply a late label, which is a label that was sent separately from its message."""
        if not (entry.unaudit and entry.label == "undo"):
            (self._from_a_file if entry.file_row else self._late)(entry, record)
        elif record and record.audit and record.label and not record.early:
            record.audit = False
            lesson = self._lesson(entry.id, record, record.label)
            lesson.unaudit = True
            self.teach(lesson, record)

    def report(self, entry: Entry, record: Record | None) -> None:
        """Apply a subscriber's report on a message, or store the report until the message arrives.

        A report never sets the message's label, and never counts in the rolling figures.
        """
        assert entry.reporter
        assert entry.label == "spam" or entry.label == "ham"
        if record is None or record.early:
            record = self._records[entry.id] = record or Record(
                entry=entry.entry_id, early="report"
            )
            waiting = record.early_reports or {}
            if len(waiting) < _MAX_REPORTS and not record.is_forgotten:
                record.early_reports = waiting | {entry.reporter: entry.label}
                self._plan.labels.waiting.append(entry.id)
        elif record.text:
            self.log_if_unscored(entry.id)
            record.is_reported = True
            if len(record.reports or ()) < _MAX_REPORTS:
                record.reports = (record.reports or {}) | {entry.reporter: entry.label}
            report = Report(record.text, entry.id, record.sender, entry.label)
            report.recipient, report.reporter = record.recipient, entry.reporter
            report.customer, report.sent_at = record.customer or entry.customer, entry.time_ms
            report.key, report.labelled = message_key(entry.id), record.label
            report.campaign = record.campaign and campaign_of(record.campaign)
            self._plan.steps.append(report)

    def _from_a_file(self, entry: Entry, record: Record | None) -> None:
        """Apply a late label that comes from a row of a file.

        If the same row was applied before, its label is ignored, so that feeding a file again does
        not undo a correction made since.
        """
        assert entry.label is not None
        past = self._taught.get(entry.id) if record is None or record.early else None
        counts = ((past and past.file_labels) or {}) | ((record and record.file_labels) or {})
        if entry.label == "forget" or entry.file_row > counts.get(entry.label, 0):
            self._late(entry, record)
            record = self._records[entry.id]
            record.file_labels, record.in_file = counts | {entry.label: entry.file_row}, True
        elif record and record.label:
            self._label(entry, record, record.label)

    def _late(self, entry: Entry, record: Record | None) -> None:
        assert entry.label is not None
        if record is None or record.early:
            self._wait_for_message(entry, record)
        # Ignore a label that is earlier in the stream than the message's current label, because two
        # workers can process two labels in either order. A `forget` always applies.
        elif record.forgotten is None and (
            entry.label == "forget" or not _is_older(entry, record.labelled_by)
        ):
            record.labelled_by = entry.order
            record.is_confirmed = entry.label == record.label and (
                record.is_confirmed or not entry.audit
            )
            self._label(entry, record, entry.label)

    def _wait_for_message(self, entry: Entry, waiting: Record | None) -> None:
        other = waiting if waiting and waiting.early != "report" else None
        is_overruled = other and (other.early == "forget" or _is_older(entry, other.entry))
        if is_overruled and entry.label != "forget":
            return
        audit = entry.audit or bool(waiting and waiting.audit)
        self._records[entry.id] = Record(
            # This label has arrived before its message, so store it with its position in the stream
            # (`entry.order`), which decides between conflicting labels. A label that carries out a
            # ruling has the ruling's position instead of its own, so that any label sent after the
            # ruling wins.
            entry=entry.order,
            audit=audit,
            early=entry.label,
            scope=entry.scope,
            early_reports=waiting.early_reports if waiting and entry.label != "forget" else None,
            file_labels=waiting.file_labels if waiting else None,
        )
        self._plan.labels.waiting.append(entry.id)
        # Tell the model to forget the message even though the message has no record. The record may
        # have expired while the model still keeps the text among its stored lessons.
        if entry.label == "forget":
            key = message_key(entry.id)
            self._plan.steps.append(Lesson(id=entry.id, label="forget", key=key, late=True))
            self._plan.labels.forgotten.append(str(key))

    def _label(self, entry: Entry, record: Record, label: LateLabel) -> None:
        """Apply a label to a message that has a record."""
        if label != "forget":
            self.log_if_unscored(entry.id)
        is_current = self._lineage.covers(record.taught_at)
        taught = record.label if is_current else None
        is_untaught = record.label is None and not record.is_reported
        if label == "undo" and is_untaught and (is_current or not record.taught_at):
            return
        # If the model has already learned this label, there is nothing to do. The exception is the
        # message's first audit, which must be counted in the audit figures. People mostly label the
        # filter's mistakes, so leaving out audits of already labelled messages would hide mistakes.
        if label == taught and (record.audit or not entry.audit):
            return

        lesson = self._lesson(entry.id, record, label)
        if label != record.label:
            record.changed_by = entry.entry_id
        if label == "spam" or label == "ham":
            self._grade(lesson, record, entry.audit)
            lesson.off_budget = entry.off_budget
            record.label, record.audit = label, record.audit or entry.audit
        else:
            self._withdraw(lesson, record)
        self.teach(lesson, record)

    def _lesson(self, message_id: str, record: Record, label: LateLabel) -> Lesson:
        lesson = Lesson(*field_values(record))
        lesson.id, lesson.label, lesson.late = message_id, label, True
        lesson.key, lesson.reporter = message_key(message_id), None
        lesson.campaign = record.campaign and campaign_of(record.campaign)
        lesson.sent_at = record.time_ms
        lesson.parties = party_keys(*record.reports) if record.reports else ()
        if self._lineage.holds(lesson.key, record.taught_at):
            lesson.replaces = record.label
        return lesson

    def log_if_unscored(self, message_id: str) -> None:
        """Add a message to the log of lessons, if it came in this slice and is not yet scored.

        Unlabelled messages normally stay out of the log. Call this when such a message gets a label
        or a report, so that every worker can compute its verdict and grade that verdict against the
        label. The message's record is then written in the same commit as the labels.
        """
        if entry_id := self._plan.unlogged.pop(message_id, None):
            self._plan.labels.entries[entry_id] = self._plan.rest.entries.pop(entry_id)

    def _grade(self, lesson: Lesson, record: Record, is_audit: bool) -> None:
        # A text that a subscriber forwarded as a report has a record but no verdict. A label on
        # that text has no verdict to be compared with, so it is left out of the rolling figures.
        if record.is_report:
            lesson.first = lesson.audit = False
            return
        lesson.first = record.label is None or record.taught_at < self._lineage.reset_at
        lesson.audit = lesson.first if record.audit else is_audit
        is_fair = record.reason != WARM_UP and (lesson.first or not record.is_revived)
        if record.verdict and record.score is not None and is_fair:
            lesson.published = (as_graded(record.verdict, record.reason), record.score)
            lesson.odds = record.odds

    def _withdraw(self, lesson: Lesson, record: Record) -> None:
        record.label, record.audit, record.is_reported, lesson.audit = None, False, False, False
        if not lesson.replaces:
            # This lesson withdraws a label, but the model holds no label of this message to
            # unlearn. The message's text and other private fields are therefore not needed, so keep
            # them out of the log.
            erase_private_fields(lesson)
        if lesson.label == "forget":
            self._plan.labels.forgotten.append(str(lesson.key))
            record.forgotten, record.reports = fingerprint(record.text or ""), None
            erase_private_fields(record)
            # If the forgotten message came from a file row with no id, also remember the hash of
            # its text as forgotten. Such a row's id is computed from the file's contents. If the
            # file were edited and fed again, the row could have a new id, and only its text would
            # show that it was forgotten.
            if is_running_hash(lesson.id):
                self._plan.labels.forgotten.append(text_key(record.forgotten))
                self.forgotten_texts.add(record.forgotten)


def _is_older(entry: Entry, than: str | None) -> bool:
    return than is not None and entry_order(entry.order) < entry_order(than)

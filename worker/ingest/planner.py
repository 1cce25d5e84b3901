"""Work out what to score, what to learn and which records to change, for some input entries.

This module does no I/O. Entries are taken strictly in order, so the outcome does not depend on how
they are batched.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from smsfilter.store.learning.lessons import Erasure, Lesson, Unlabelled
from smsfilter.store.learning.migrations import party_erased_by
from smsfilter.store.messages.entries import ID_TAKEN, Entry
from smsfilter.store.messages.message import erase_private_fields, field_values
from smsfilter.store.messages.records import Record, Taught, fingerprint, id_for_key, message_key
from smsfilter.store.messages.rows import is_running_hash
from smsfilter.worker.ingest.batch import Refusal
from smsfilter.worker.ingest.labels import Labels
from smsfilter.worker.ingest.plan import Plan
from smsfilter.worker.learning.lineage import Lineage

FORGOTTEN = "this message was forgotten"
_NO_MESSAGE = "this id is of the first parts of a message, and not of a whole one"


def make_plan(
    batch: Sequence[Entry | Refusal],
    records: dict[str, Record],
    lineage: Lineage,
    taught: Mapping[str, Taught] | None = None,
) -> Plan:
    """Return the plan for some input entries, and apply their changes to `records` in memory.

    The records do not get their new verdicts here, because the messages are not scored yet.

    A labelled file may be sent again after its rows' records have expired. `taught` maps each such
    row's id to a summary of what the model learned from the row, so that it is not learned twice.
    """
    plan = Plan((batch[0].entry_id, batch[-1].entry_id), lineage.since)
    planner = _Planner(plan, records, lineage, taught or {})
    for number, entry in enumerate(batch):
        if isinstance(entry, Refusal):
            planner.refuse(entry, "")
        else:
            planner.add(entry)
        plan.step_entries += [number] * (len(plan.steps) - len(plan.step_entries))
    return plan


class _Planner:
    def __init__(
        self, plan: Plan, records: dict[str, Record], lineage: Lineage, taught: Mapping[str, Taught]
    ) -> None:
        self._plan, self._records, self._taught = plan, records, taught
        self._labels = Labels(plan, records, lineage, taught)

    def add(self, entry: Entry) -> None:
        if entry.label == "forget" and (party := entry.erases or party_erased_by(entry.id)):
            self._plan.labels.entries[entry.entry_id] = ""
            self._plan.labels.forgotten.append(str(party))
            self._plan.steps.append(Erasure(key=party))
            return
        record = self._records.get(entry.id)
        if record and record.is_report and entry.text and not entry.reporter:
            # If a report created a record under this message's id, the message replaces that
            # record. Otherwise the message would count as a duplicate, and get no verdict.
            record = None
            # `no_messages` lists the new records that do not count as messages. This id is on that
            # list if a report with the same id came earlier in this slice. The real message now
            # replaces the report's record, so take the id off the list.
            if entry.id in self._plan.labels.no_messages:
                self._plan.labels.no_messages.remove(entry.id)
        if record and entry.grows and not record.early and not _is_half_done(entry, record):
            self._plan.rest.entries[entry.entry_id] = entry.id
            record.text = entry.text if record.lacks_some_of(entry.text or "") else record.text
            return
        if record and (reason := _reason_to_refuse(entry, record)):
            self.refuse(Refusal(entry.entry_id, reason), entry.id)
            # A refused report of a forgotten message must be erased from the dead letters too,
            # because it names the reporter.
            if reason == FORGOTTEN and entry.reporter:
                self._plan.rest.to_erase.append(entry.id)
            return
        if entry.scope and entry.label != "forget" and record and not record.early:
            # Only acknowledge a ruling's entry, because the pipeline has already stored the ruling.
            self._plan.rest.entries[entry.entry_id] = entry.id
            return
        effects = self._plan.labels if entry.label else self._plan.rest
        effects.entries[entry.entry_id] = entry.id
        if entry.label == "forget" or (record and record.is_forgotten):
            self._erase_copies(entry.id)
        if entry.reporter:
            self._report(entry, record)
        elif entry.text is None:
            self._labels.late(entry, record)
            if entry.label == "forget":
                self._forget_alias(entry)
        elif record is None:
            self._new_message(entry)
        elif record.early:
            self._awaited_message(entry, record)
        elif _is_half_done(entry, record):
            self._score(entry)
        else:
            effects.duplicates += 1
            self._labels.of_a_copy(entry, record)

    def refuse(self, refusal: Refusal, message_id: str) -> None:
        self._plan.rest.entries[refusal.entry_id] = message_id
        self._plan.rest.refused.append(refusal)

    def _report(self, entry: Entry, record: Record | None) -> None:
        """Add a subscriber's report to the plan.

        If the report forwards the text of an unknown message, a record is created for that text, so
        that it can be reviewed, labelled or forgotten.
        """
        if entry.text and (record is None or record.early):
            waiting, record = record, Record(*field_values(entry))
            record.id, record.label, record.entry, record.is_report = (
                None,
                None,
                entry.entry_id,
                True,
            )
            self._records[entry.id] = record
            self._plan.labels.no_messages.append(entry.id)
            if waiting:
                self._take_waiting(entry, waiting)
        self._labels.report(entry, record)

    def _erase_copies(self, message_id: str) -> None:
        """Ask for a forgotten message's copies in the input stream and dead letters to be erased.

        The request goes in both the commit of labels and the commit of verdicts. An entry can be
        erased only after it is acknowledged, and either commit may be the one that acknowledges it.
        """
        self._plan.labels.to_erase.append(message_id)
        self._plan.rest.to_erase.append(message_id)

    def _forget_alias(self, entry: Entry) -> None:
        """When a message is forgotten, also forget any record of it that has a stand-in id.

        A lesson whose message id is no longer known gets a stand-in id from `id_for_key`, for
        example in an export or in the upgrade from release 0.1.0. If the message is later sent
        again under that id, it has a record that a `forget` for the real id would otherwise miss.
        """
        alias = id_for_key(message_key(entry.id))
        if alias != entry.id and (record := self._records.get(alias)):
            self._erase_copies(alias)
            self._labels.late(replace(entry, id=alias), record)

    def _new_message(self, entry: Entry) -> None:
        values = field_values(entry)
        record = self._records[entry.id] = Record(*values)
        record.id, record.entry = None, entry.entry_id
        past = self._past(entry) if entry.file_row else None
        if entry.so_far:
            # Keep no private fields in the record of an incomplete multipart message. The complete
            # message will have another id, and a `forget` for that id would not erase this record.
            erase_private_fields(record)
            record.is_so_far = True
            self._plan.so_far.add(entry.id)
            self._plan.rest.no_messages.append(entry.id)
            self._score(entry)
        elif past and past.text in (None, fingerprint(entry.text or "")):
            self._revive(entry, record, past)
        elif entry.label is None:
            self._score(entry)
        else:
            record.arrived_with, record.in_file = entry.label, bool(entry.file_row)
            lesson = Lesson(*values)
            lesson.key, lesson.sent_at = message_key(entry.id), entry.time_ms
            self._labels.teach(lesson, record)

    def _past(self, entry: Entry) -> Taught | None:
        """Return what was learned earlier from this row of a labelled file, or None if nothing.

        The row counts as forgotten if a `forget` earlier in this batch erased the same text.
        """
        past, texts = self._taught.get(entry.id), self._labels.forgotten_texts
        if not past and texts and is_running_hash(entry.id):
            return Taught.forgotten() if fingerprint(entry.text or "") in texts else None
        return past

    def _revive(self, entry: Entry, record: Record, past: Taught) -> None:
        """Handle a file row that is sent again after its record has expired.

        The record is restored from `past`, the stored summary of what the model learned from the
        row, and the message is scored again. The row's label is handled like the label on a
        duplicate, so that it is not learned twice.
        """
        record.label, record.audit, record.taught_at = past.label, past.audit, past.taught_at
        record.arrived_with = entry.label if past.arrived_with == "unknown" else past.arrived_with
        record.file_labels, record.in_file, record.is_revived = past.file_labels, True, True
        self._score(entry)
        if past.is_forgotten:
            self._erase_copies(entry.id)
            record.forgotten, record.label = fingerprint(entry.text or ""), None
            erase_private_fields(record)
        self._labels.of_a_copy(entry, record)

    def _awaited_message(self, entry: Entry, waiting: Record) -> None:
        # A label is waiting for this message and needs its text. So treat the message as complete,
        # even if it is only the first parts of a multipart message.
        entry.so_far = False
        self._new_message(entry)
        self._take_waiting(entry, waiting)

    def _take_waiting(self, entry: Entry, waiting: Record) -> None:
        """Apply the label and the reports that arrived before their message's text."""
        self._plan.labels.no_longer_waiting.append(entry.id)
        record, counts = self._records[entry.id], waiting.file_labels or {}
        # If a ruling was waiting for this message, add the ruling to the input stream again. A
        # ruling applies to its message's variant, and the message will have a variant by the time
        # the ruling is read again.
        if waiting.scope and waiting.early != "forget":
            ruling = ["id", entry.id, "label", waiting.early or "", "scope", waiting.scope]
            self._labels.log_if_unscored(entry.id)
            self._plan.labels.requeued.append([*ruling, "ordered_as", waiting.entry])
        elif waiting.early != "report":
            label = Entry(None, entry.id, label=waiting.early, audit=waiting.audit)
            label.entry_id, label.file_row = waiting.entry, counts.get(label.label or "", 0)
            self._labels.late(label, record)
        if counts:
            record.file_labels, record.in_file = counts | (record.file_labels or {}), True
        for reporter, said in (waiting.early_reports or {}).items():
            report = Entry(None, entry.id, label=said, reporter=reporter, entry_id=entry.entry_id)
            self._labels.report(report, record)

    def _score(self, entry: Entry) -> None:
        step = Unlabelled(*field_values(entry))
        step.sent_at = entry.time_ms
        # This entry has a label only if it is a file row that was sent again after its record
        # expired. The caller handles that label separately, so score the row as an unlabelled
        # message. Also move the entry from the commit of labels to the commit of verdicts, so that
        # it is acknowledged together with its verdict.
        if entry.label:
            step.label, step.audit = None, False
            self._plan.rest.entries[entry.entry_id] = self._plan.labels.entries.pop(entry.entry_id)
        self._plan.steps.append(step)
        self._plan.unlogged[entry.id] = entry.entry_id


def _reason_to_refuse(entry: Entry, record: Record) -> str | None:
    if record.is_so_far and not entry.so_far:
        return _NO_MESSAGE
    if entry.text is None:
        has_no_text = record.forgotten is not None
        return FORGOTTEN if has_no_text and entry.label in ("spam", "ham") else None
    return None if record.early or record.holds(entry.text) else ID_TAKEN


def _is_half_done(entry: Entry, record: Record) -> bool:
    """Return whether a worker wrote this entry's record, but died before it wrote the verdict."""
    is_unscored = record.entry == entry.entry_id and not record.verdict
    return is_unscored and (record.is_revived or not entry.label)

"""Decide what input entries mean, given the records that exist. No I/O.

Entries are taken strictly in order, so the outcome does not depend on how they are batched.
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
    """Plan some entries, and change `records` to what they will be, apart from new verdicts.

    `taught` holds what is still known about file rows whose records have expired.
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
            # A message replaces a report's record with the same id; otherwise it would get no
            # verdict.
            record = None
            if entry.id in self._plan.labels.no_messages:  # The report's record was never stored.
                self._plan.labels.no_messages.remove(entry.id)
        if record and entry.grows and not record.early and not _is_half_done(entry, record):
            self._plan.rest.entries[entry.entry_id] = entry.id
            record.text = entry.text if record.lacks_some_of(entry.text or "") else record.text
            return
        if record and (reason := _reason_to_refuse(entry, record)):
            self.refuse(Refusal(entry.entry_id, reason), entry.id)
            if reason == FORGOTTEN and entry.reporter:  # Its dead letter names the reporter.
                self._plan.rest.to_erase.append(entry.id)
            return
        if entry.scope and entry.label != "forget" and record and not record.early:
            self._plan.rest.entries[entry.entry_id] = entry.id  # The ruling is written already.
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
        """Plan a report. A forwarded text gets a record, to be reviewed, labelled or forgotten."""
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
        """Have both commits ask to erase a forgotten message's copies.

        Both must ask, since a copy is erased only once its own entry is finished.
        """
        self._plan.labels.to_erase.append(message_id)
        self._plan.rest.to_erase.append(message_id)

    def _forget_alias(self, entry: Entry) -> None:
        """Also forget any record that holds this message under an id made up from its key.

        A lesson whose id had expired before the upgrade may have come back under such an id.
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
            # Keep no private fields: a `forget` of the whole message could not find this record.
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
        """Return what is known of a file's row, also from a `forget` earlier in this batch."""
        past, texts = self._taught.get(entry.id), self._labels.forgotten_texts
        if not past and texts and is_running_hash(entry.id):
            return Taught.forgotten() if fingerprint(entry.text or "") in texts else None
        return past

    def _revive(self, entry: Entry, record: Record, past: Taught) -> None:
        """Rescore a file row whose record has expired, and treat its label as a duplicate's."""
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
        entry.so_far = False  # Keep the message's text, which the waiting label needs.
        self._new_message(entry)
        self._take_waiting(entry, waiting)

    def _take_waiting(self, entry: Entry, waiting: Record) -> None:
        """Apply the label and the reports that arrived before their message's text."""
        self._plan.labels.no_longer_waiting.append(entry.id)
        record, counts = self._records[entry.id], waiting.file_labels or {}
        # Requeue the waiting ruling, now that its message has a variant.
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
        # A labelled entry here is a file row whose record had expired. It is acknowledged with its
        # verdict, in the second commit.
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
    """Return whether a worker died after it wrote this entry's record, and before its verdict."""
    is_unscored = record.entry == entry.entry_id and not record.verdict
    return is_unscored and (record.is_revived or not entry.label)

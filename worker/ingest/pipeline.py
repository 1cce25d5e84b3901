"""Take a batch of entries through to their verdicts and lessons.

Each part of a batch goes through four steps: plan it, commit its labels, let the model score and
learn, and commit the verdicts. Redis writes one part while the worker is busy with another.
"""

from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import TypeGuard

from smsfilter.store.connection import Store
from smsfilter.store.entries import ID_TAKEN, Entry
from smsfilter.store.lessons import Lessons
from smsfilter.store.policy.stored import read_versions
from smsfilter.store.queue import erase_copies
from smsfilter.store.records import RecordSet, id_for_key, message_key, read_command
from smsfilter.store.rows import read_taught
from smsfilter.worker.ingest.campaign_writer import CampaignWriter
from smsfilter.worker.ingest.committer import Committer
from smsfilter.worker.ingest.customer_writer import CustomerWriter
from smsfilter.worker.ingest.inbox import Batch, Refusal
from smsfilter.worker.ingest.plan import Plan
from smsfilter.worker.ingest.planner import make_plan
from smsfilter.worker.ingest.rulings import take_ruling
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.model.repeats import Cleaner
from smsfilter.worker.policy.filter import Results
from smsfilter.worker.policy.screening import screen

_PART = 256  # Entries in one script: enough to spread its fsync, and far below Lua's 8,000 values.


class Pipeline:
    """A worker's way from entries to commits. It also publishes what other workers have left."""

    def __init__(self, store: Store, consumer: str, reader: LogReader) -> None:
        self._store = store
        self.reader, self.policies = reader, PolicyReader(store)
        self._cleaner = Cleaner()
        self._committer = Committer(store, consumer, reader, self.policies)
        self._standings = reader.replica.filter.standings
        self.campaign_writer = CampaignWriter(store, self.policies.campaigns, self._standings)
        self.customer_writer = CustomerWriter(store, self._standings.variants)

    def process(
        self,
        batch: Batch,
        alongside: AbstractContextManager[None] | None = None,
        *,
        is_unbroken: bool = False,
    ) -> None:
        """Finish these entries, or raise ConflictError and leave some of them pending.

        `alongside` is entered when Redis has time to spare, and left while it writes the last part.
        `is_unbroken` says that the stream has no other entry between them.
        """
        grouper = self.policies.campaigns.grouper
        singles, (*earlier, last) = grouper.position[1], _split_into_runs(batch)
        try:
            for run in earlier:
                self._process(run, nullcontext(), is_unbroken)
            self._process(last, alongside or nullcontext(), is_unbroken)
        except BaseException:  # Read again, a message must not pass for a copy of itself.
            grouper.move_to((grouper.position[0], singles))
            raise

    def erase_copies(self, *, even_of_others: bool = False) -> bool:
        """Erase some copies of forgotten messages. Return whether there may be more."""
        committer = self._committer
        if committer.has_copies_to_erase or even_of_others:
            committer.has_copies_to_erase = erase_copies(self._store, spared_reason=ID_TAKEN)
        return committer.has_copies_to_erase

    def catch_up(self, *, with_spread: bool = False) -> None:
        """Apply the log, publish what nobody has yet, and write the rolling figures."""
        with self._committer as committer:
            self.policies.refresh_if_stale(self.reader.replica.filter)
            self._apply_log()
            committer.commit_figures(with_spread=with_spread)

    def _process(
        self, batch: Batch, alongside: AbstractContextManager[None], is_unbroken: bool
    ) -> None:
        with self._committer:
            records = self._read_for(batch)
            if batch and _is_a_ruling(batch[0]):
                self._rule(batch[0], records)
            with alongside:
                self._process_parts(batch, records, is_unbroken)
            while self._committer.has_regraded:  # So that the figures say so at once.
                self._committer.has_regraded = False
                self._apply_log()

    def _rule(self, entry: Entry, records: RecordSet) -> None:
        """Write a ruling if its message has come. The planner then only acknowledges it."""
        record, policies = records.by_id.get(entry.id), self.policies
        if record and record.text:
            workings = self._store, policies, self._standings, self.campaign_writer
            if not take_ruling(entry, record, *workings):
                entry.scope = None  # Its message is in no campaign, so it is a plain label.
            policies.refresh(self.reader.replica.filter)

    def _read_for(self, batch: Batch) -> RecordSet:
        """Return a batch's records, and then catch up with the policy and the log."""
        entries = [entry for entry in batch if isinstance(entry, Entry)]
        aliases = (id_for_key(message_key(e.id)) for e in entries if e.label == "forget")
        ids, records = [*{*[entry.id for entry in entries], *aliases}], RecordSet(self._store)
        if not ids:
            self._apply_log()
            return records
        spam_filter, command = self.reader.replica.filter, read_command(self._store, ids)
        found, versions = read_versions.after(
            command, self._store, observed=spam_filter.hold.observed
        )
        records.take(ids, found)
        self.policies.refresh(spam_filter, versions)
        if versions.head != self.reader.cursor.position or self.reader.unpublished:
            self._apply_log()
        # A label depends on what was published of its message, and by now everything is.
        records.read([name for name, record in records.by_id.items() if not record.is_settled])
        return records

    def _process_parts(self, batch: Batch, records: RecordSet, is_unbroken: bool) -> None:
        rows = [entry for entry in batch if isinstance(entry, Entry) and entry.file_row]
        taught = read_taught(self._store, [row for row in rows if _is_new(records, row.id)])
        earlier: Plan | None = None  # Its labels are sent, and it has yet to be scored.
        for start in range(0, len(batch), _PART):
            part = batch[start : start + _PART]
            if earlier and _shares_an_id(earlier, part):
                self._score(earlier, records)
                earlier = None
            plan = make_plan(part, records.by_id, self.reader.replica.lineage, taught)
            plan.is_unbroken = is_unbroken
            policies = self.policies
            plan.screened = screen(
                plan.steps,
                policies.rulebook,
                policies.campaigns,
                self._standings,
                policies.now_ms,
                plan.so_far,
                self._cleaner,
            )
            policies.campaigns.clock.note(plan.steps, policies.now_ms)
            if plan.labels.to_erase:
                self._cleaner.clear()
            self._committer.commit_labels(plan, records)
            if earlier:
                self._score(earlier, records)
            earlier = plan
        if earlier:
            self._score(earlier, records, is_last=True)

    def _score(self, plan: Plan, records: RecordSet, *, is_last: bool = False) -> None:
        results: Results
        policy, cleaned = plan.screened.policy, plan.screened.cleaned
        if plan.has_logged_steps:
            entry = self._committer.next_appended(Lessons(policy, plan.steps))
            self._apply_log(up_to=entry.position - 1)
            judged, results = self.reader.apply(entry, plan.unlogged, cleaned)
        else:
            results = self.reader.replica.filter.take(plan.steps, policy, cleaned=cleaned)
            judged = results.judged
        self._committer.commit_verdicts(judged, records, results, plan, is_last=is_last)
        whole = plan.whole(judged)
        self.policies.campaigns.tally.add(whole)
        self.customer_writer.tally.add(whole, self.policies.rulebook.rules)
        self.policies.campaigns.pin(self._standings.variants)

    def _apply_log(self, up_to: int | None = None) -> None:
        """Apply other workers' entries. Each publishes its own, unless this one is there first."""
        if up_to == self.reader.cursor.position:
            return
        self._committer.wait()
        self.reader.catch_up(up_to)
        while self.reader.unpublished:
            outcome, *later = self.reader.unpublished
            records = RecordSet(self._store, outcome.ids)
            self._committer.commit_verdicts(outcome.judged, records, outcome, is_last=not later)
            self._committer.wait()


def _is_a_ruling(entry: Entry | Refusal) -> TypeGuard[Entry]:
    return isinstance(entry, Entry) and bool(entry.scope) and entry.label != "forget"


def _split_into_runs(batch: Batch) -> list[Batch]:
    """Start a new run at each ruling, and at each series of reports.

    Both depend on the standing of their message's variant, so all that came before must be done.
    """
    starts = [
        at
        for at, entry in enumerate(batch)
        if at and isinstance(entry, Entry)
        if entry.scope or (entry.reporter and not getattr(batch[at - 1], "reporter", None))
    ]
    return [batch[start:end] for start, end in pairwise([0, *starts, len(batch)])]


def _is_new(records: RecordSet, message_id: str) -> bool:
    record = records.by_id.get(message_id)
    return record is None or record.early is not None


def _shares_an_id(plan: Plan, part: Batch) -> bool:
    ids = {*plan.labels.entries.values(), *plan.rest.entries.values()}
    return not ids.isdisjoint([entry.id for entry in part if isinstance(entry, Entry)])

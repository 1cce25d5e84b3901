"""Take a batch of entries through to their verdicts and lessons.

A large batch is cut into parts. Each part is planned and screened, its labels are committed, the
model scores and learns, and its verdicts are committed. Redis writes while the worker goes on.
"""

from collections import Counter, deque
from collections.abc import Callable
from itertools import pairwise
from typing import TypeGuard

from smsfilter.store.learning.lessons import Lessons
from smsfilter.store.messages.entries import ID_TAKEN, Entry
from smsfilter.store.messages.queue import erase_copies
from smsfilter.store.messages.records import (
    RecordSet,
    Taught,
    id_for_key,
    message_key,
    read_command,
)
from smsfilter.store.messages.rows import read_taught
from smsfilter.store.policy.stored import read_versions
from smsfilter.store.server.connection import Store
from smsfilter.worker.campaigns.templates import Templates
from smsfilter.worker.ingest.batch import Batch, Refusal
from smsfilter.worker.ingest.committer import Committer
from smsfilter.worker.ingest.part import Part, plan_part
from smsfilter.worker.ingest.rulings import take_ruling
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.policy.filter import Results
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.policy.screening import read_steps, screen
from smsfilter.worker.tallies.writer import TallyWriter

# The most entries in one script call: enough to share the cost of its fsync, and far below Lua's
# limit of 8,000 values. A batch with many labels has smaller parts, so that Redis writes one part's
# labels while the model learns another part.
_PART, _PART_WITH_LABELS = 1024, 256
# Three batches can be unconfirmed at once: one being processed, one whose commit is not yet sent,
# and one whose commit awaits its reply.
_UNCONFIRMED_BATCHES = 3


class Pipeline:
    """Turns a worker's entries into commits, and publishes log entries that others have not."""

    def __init__(self, store: Store, consumer: str, reader: LogReader) -> None:
        self._store = store
        self.reader, self.policies = reader, PolicyReader(store)
        self._templates = Templates()
        self._committer = Committer(store, consumer, reader, self.policies)
        self._standings = reader.replica.filter.standings
        self.tallies = TallyWriter(store, self.policies, self._standings, self._committer.wait)
        self._singles_before = deque[int](maxlen=_UNCONFIRMED_BATCHES)

    def process(
        self,
        batch: Batch,
        read_next: Callable[[], None] | None = None,
        *,
        is_unbroken: bool = False,
    ) -> None:
        """Finish these entries, or raise ConflictError and leave some of them pending.

        `is_unbroken` says that the entries are consecutive in the stream. `read_next` is called
        when Redis has time to fetch another batch. If `read_next` is given, the last commit may be
        left for the next call, so that Redis writes this batch while the worker processes the next.
        """
        if self._committer.is_settled:
            self._singles_before.clear()
        self._singles_before.append(self.policies.campaigns.grouper.position[1])
        try:
            *earlier, last = _split_into_runs(batch)
            for run in earlier:
                self._process(run, None, is_unbroken)
            self._process(last, read_next, is_unbroken)
        except BaseException:
            self.abandon()
            raise

    def abandon(self) -> None:
        """Give up the commits that are not confirmed. Their entries are pending if they failed."""
        self._committer.abandon()
        # Rewind the grouper, so that a message that is read again is not taken for its own
        # near-copy.
        if self._singles_before:
            grouper = self.policies.campaigns.grouper
            grouper.move_to((grouper.position[0], self._singles_before[0]))
            self._singles_before.clear()

    def erase_copies(self, *, even_of_others: bool = False) -> bool:
        """Erase some copies of forgotten messages. Return whether there may be more."""
        committer = self._committer
        if committer.has_copies_to_erase or even_of_others:
            committer.has_copies_to_erase = erase_copies(self._store, spared_reason=ID_TAKEN)
        return committer.has_copies_to_erase

    def settle(self) -> None:
        """Wait until all that has been processed is committed."""
        self._committer.wait()

    def catch_up(self, *, with_spread: bool = False) -> None:
        """Apply the log, publish what nobody has yet, and write the rolling figures."""
        self.settle()
        self.policies.refresh_if_stale(self.reader.replica.filter)
        self._apply_log()
        self._committer.commit_figures(with_spread=with_spread)
        self.settle()

    def _process(
        self, batch: Batch, read_next: Callable[[], None] | None, is_unbroken: bool
    ) -> None:
        committer, records = self._committer, self._read_for(batch)
        if _is_a_ruling(first := batch.others.get(0)):
            self._rule(first, records)
        committer.send_what_waits()
        if read_next:
            read_next()
        self._process_parts(batch, records, is_unbroken)
        if not read_next or batch.others or records.by_id:
            committer.wait()
        # Apply the new `Regraded` log entry now, so that the figures reflect it at once.
        while committer.has_regraded:
            committer.has_regraded = False
            self._apply_log()

    def _rule(self, entry: Entry, records: RecordSet) -> None:
        """Store a ruling if its message has arrived. The planner then only acknowledges it."""
        record, policies = records.by_id.get(entry.id), self.policies
        if record and record.text:
            if not take_ruling(entry, record, self._store, policies, self._standings, self.tallies):
                entry.scope = None  # Its message is in no campaign, so it is a plain label.
            policies.refresh(self.reader.replica.filter)

    def _read_for(self, batch: Batch) -> RecordSet:
        """Return a batch's records, and then catch up with the policy and the log."""
        committer, records = self._committer, RecordSet(self._store)
        if not batch:
            self._apply_log()
            return records
        forgotten = (
            e.id for e in batch.others.values() if isinstance(e, Entry) and e.label == "forget"
        )
        ids = batch.ids + [id_for_key(message_key(name)) for name in forgotten]
        if batch.others or committer.waits_with_any(ids):
            committer.wait()
        spam_filter, command = self.reader.replica.filter, read_command(self._store, ids)
        while True:
            committer.read_replies()
            observed = spam_filter.hold.observed - committer.waiting_observations
            found, versions = read_versions.after(command, self._store, observed=observed)
            if versions.observations is None or committer.is_settled:
                break
            # Commit this worker's observations for the hold first, or the stored ones would replace
            # them.
            committer.wait()
        records.take(ids, found)
        self.policies.refresh(spam_filter, versions)
        if versions.head != self.reader.cursor.position or self.reader.unpublished:
            self._apply_log()
        # Read unsettled records again. A label depends on its message's published verdict, and by
        # now the whole log is published.
        records.read([name for name, record in records.by_id.items() if not record.is_settled])
        return records

    def _process_parts(self, batch: Batch, records: RecordSet, is_unbroken: bool) -> None:
        _set_known_ids_apart(batch, records)
        rows = [one for one in batch.others.values() if isinstance(one, Entry) and one.file_row]
        taught = read_taught(self._store, [row for row in rows if _is_new(records, row.id)])
        size = _PART_WITH_LABELS if len(batch.others) > _PART_WITH_LABELS else _PART
        # The previous part, whose labels are sent but whose messages are not yet scored.
        earlier: Part | None = None
        for start in range(0, len(batch), size):
            entries = batch.part(start, start + size)
            if earlier and not (earlier.plan.has_logged_steps and earlier.is_apart_from(entries)):
                self._score(earlier, records)
                earlier = None
            part = self._screened(entries, records, taught)
            part.plan.is_unbroken = is_unbroken
            self._committer.commit_labels(part, records)
            if earlier:
                self._score(earlier, records)
            earlier = part
        if earlier:
            self._score(earlier, records, is_last=True)

    def _screened(self, entries: Batch, records: RecordSet, taught: dict[str, Taught]) -> Part:
        part = plan_part(entries, records.by_id, self.reader.replica.lineage, taught)
        steps, policies, campaigns = part.steps, self.policies, self.policies.campaigns
        read_steps(steps, policies.rulebook, self._templates)
        rows = steps.rows_of_messages(counted_only=True)
        grouped = policies.group([*map(steps.templates.__getitem__, rows)])
        part.firsts = campaigns.assign(steps, rows, grouped)
        part.policy = screen(steps, policies.rulebook, campaigns, self._standings, policies.now_ms)
        campaigns.clock.note(
            [*map(steps.times.__getitem__, rows[-campaigns.clock.MESSAGES :])], policies.now_ms
        )
        if part.plan.labels.to_erase:
            self._templates.clear()
        return part

    def _score(self, part: Part, records: RecordSet, *, is_last: bool = False) -> None:
        results: Results
        plan = part.plan
        if plan.has_logged_steps:
            entry = self._committer.next_appended(Lessons(part.policy, plan.logged_steps()))
            self._apply_log(up_to=entry.position - 1)
            own, results = self.reader.apply(entry, part.steps)
        else:
            results = self.reader.replica.filter.take(part.steps, part.policy)
            own = results.judged
        counted = self._committer.commit_verdicts(own, records, results, part, is_last=is_last)
        self.tallies.add(counted, part.firsts)
        self.policies.campaigns.pin(self._standings.variants)

    def _apply_log(self, up_to: int | None = None) -> None:
        """Apply other workers' log entries, and publish any that their writers have not yet."""
        if up_to == self.reader.cursor.position:
            return
        self._committer.wait()
        self.reader.catch_up(up_to)
        while self.reader.unpublished:
            outcome, *later = self.reader.unpublished
            records = RecordSet(self._store, outcome.ids)
            self._committer.commit_verdicts(Judged(), records, outcome, is_last=not later)
            self._committer.wait()


def _is_a_ruling(entry: Entry | Refusal | None) -> TypeGuard[Entry]:
    return isinstance(entry, Entry) and bool(entry.scope) and entry.label != "forget"


def _split_into_runs(batch: Batch) -> list[Batch]:
    """Cut a batch into smaller ones, before each ruling and before each series of reports.

    Rulings and reports depend on the standing of their message's variant, so all earlier entries
    must be processed first.
    """
    others = batch.others
    starts = [
        row
        for row, entry in others.items()
        if row and isinstance(entry, Entry)
        if entry.scope or (entry.reporter and not getattr(others.get(row - 1), "reporter", None))
    ]
    return [batch.part(start, end) for start, end in pairwise([0, *starts, len(batch)])]


def _set_known_ids_apart(batch: Batch, records: RecordSet) -> None:
    """Move to `batch.others` each message whose id has a record or is repeated in the batch."""
    known = {*records.by_id}
    if len({*batch.ids}) < len(batch):
        known.update(name for name, count in Counter(batch.ids).items() if count > 1)
    if known:
        rows = (row for row, name in enumerate(batch.ids) if name in known or row in batch.others)
        batch.others = {row: batch.entry(row) for row in rows}


def _is_new(records: RecordSet, message_id: str) -> bool:
    record = records.by_id.get(message_id)
    return record is None or record.early is not None

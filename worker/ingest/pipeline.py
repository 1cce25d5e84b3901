"""Process a batch of input entries, from reading their records to committing their verdicts.

A large batch is cut into slices (see `Part`). For each slice, the worker finds the messages'
campaigns and matching rules, commits the labels to the log, has the model score and learn, and
commits the verdicts. The worker goes on with the next step while Redis writes each commit.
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

# A batch is committed in slices of at most `_PART` entries. That is enough to spread the cost of a
# commit's fsync, and far below Lua's limit of 8,000 values in one call.
#
# A batch with labels uses smaller slices, of `_PART_WITH_LABELS` entries, so that Redis can write
# one slice while the worker scores the next. Whole batches cannot overlap in that way, because a
# batch with labels must be fully committed before the next batch starts.
_PART, _PART_WITH_LABELS = 1024, 256
# Up to three batches can be waiting for Redis to confirm their commits: the batch being processed,
# a batch whose commit is not yet sent, and a batch whose commit has had no reply yet.
_UNCONFIRMED_BATCHES = 3


class Pipeline:
    """Processes a worker's batches of input entries, and commits the results to Redis.

    It also applies the log entries that other workers wrote, and publishes their results if no
    worker has done so yet.
    """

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
        """Score, learn and commit a batch of input entries.

        If another worker's writes conflict with this batch, raise ConflictError. Some of the
        entries then stay pending, to be read again.

        `is_unbroken` says that the entries are consecutive in the stream.

        Pass `read_next` when more batches are waiting. It is called to start fetching the next
        batch early. This batch's last commit may then be held back until the next call of
        `process`, so that Redis writes this batch while the worker scores the next.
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
        """Stop waiting for the commits that Redis has not confirmed, and discard any unsent commit.

        The input entries of a commit that was not written stay pending, so they will be read again.
        """
        self._committer.abandon()
        # The grouper, which finds campaigns, remembers each text that it has seen only once, and
        # starts a campaign when a similar text follows. Make it forget such texts from the batches
        # whose commits are being abandoned. Those batches will be read again, and a message would
        # otherwise match itself and wrongly start a campaign.
        if self._singles_before:
            grouper = self.policies.campaigns.grouper
            grouper.move_to((grouper.position[0], self._singles_before[0]))
            self._singles_before.clear()

    def erase_copies(self, *, even_of_others: bool = False) -> bool:
        """Delete some copies of forgotten messages from the input stream and the dead letters.

        Return whether more copies may be left, so that another call is needed.
        """
        committer = self._committer
        if committer.has_copies_to_erase or even_of_others:
            committer.has_copies_to_erase = erase_copies(self._store, spared_reason=ID_TAKEN)
        return committer.has_copies_to_erase

    def settle(self) -> None:
        """Wait until Redis has confirmed the commits of every entry that has been processed."""
        self._committer.wait()

    def catch_up(self, *, with_spread: bool = False) -> None:
        """Apply new log entries, publish any unpublished results, and write the rolling figures."""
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
        # A commit may have added a `Regraded` entry to the log, which corrects the verdicts that
        # labels are compared with. Apply that entry now, so that the rolling figures include the
        # correction at once.
        while committer.has_regraded:
            committer.has_regraded = False
            self._apply_log()

    def _rule(self, entry: Entry, records: RecordSet) -> None:
        """Store the ruling that `entry` carries, if the message that the ruling names has arrived.

        Once the ruling is stored, all that is left to do for the entry is to acknowledge it.
        """
        record, policies = records.by_id.get(entry.id), self.policies
        if record and record.text:
            if not take_ruling(entry, record, self._store, policies, self._standings, self.tallies):
                # The named message is in no campaign, so it has no variant to rule on. Treat the
                # ruling as an ordinary label on that message.
                entry.scope = None
            policies.refresh(self.reader.replica.filter)

    def _read_for(self, batch: Batch) -> RecordSet:
        """Return the records of a batch's messages, and catch up with the policy and the log."""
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
            # Workers pool their evidence of unfamiliar traffic in Redis, to decide on a hold. Redis
            # has newer evidence, which is about to replace this worker's copy. But some of this
            # worker's own evidence may be in commits that Redis has not written yet. Finish those
            # commits and read again, so that no evidence is lost.
            committer.wait()
        records.take(ids, found)
        self.policies.refresh(spam_filter, versions)
        if versions.head != self.reader.cursor.position or self.reader.unpublished:
            self._apply_log()
        # Read again any record that still lacked its verdict, or the log position of its latest
        # lesson. The whole log has been published by now, so those fields are filled in. A new
        # label can be graded only if its message's record has the verdict.
        records.read([name for name, record in records.by_id.items() if not record.is_settled])
        return records

    def _process_parts(self, batch: Batch, records: RecordSet, is_unbroken: bool) -> None:
        _set_known_ids_apart(batch, records)
        rows = [one for one in batch.others.values() if isinstance(one, Entry) and one.file_row]
        taught = read_taught(self._store, [row for row in rows if _is_new(records, row.id)])
        size = _PART_WITH_LABELS if batch.others else _PART
        # `earlier` is the previous slice of the batch. Its labels have been sent to Redis, but its
        # messages have not been scored yet.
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
        """Apply the log entries that other workers wrote, and publish any that are unpublished."""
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
    """Split a batch into smaller batches, before each ruling and each series of reports.

    The effect of a ruling or a report depends on the current state of its message's variant, so all
    earlier entries must be processed first.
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
    """Mark the batch's possible duplicates, by adding them to `batch.others`.

    A message may be a duplicate if its id already has a record, or occurs twice in the batch.
    Entries in `others` are handled one by one, instead of on the fast path for new messages.
    """
    known = {*records.by_id}
    if len({*batch.ids}) < len(batch):
        known.update(name for name, count in Counter(batch.ids).items() if count > 1)
    if known:
        rows = (row for row, name in enumerate(batch.ids) if name in known or row in batch.others)
        batch.others = {row: batch.entry(row) for row in rows}


def _is_new(records: RecordSet, message_id: str) -> bool:
    record = records.by_id.get(message_id)
    return record is None or record.early is not None

"""Write lessons, records, verdicts and rolling figures to Redis, in all-or-nothing commits."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import structlog

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.commit import (
    Changes,
    Committed,
    FigureWrites,
    LabelChanges,
    Observed,
    Publication,
    VerdictChanges,
    commit_labels,
    commit_verdicts,
    tidy,
)
from smsfilter.store.figures.counts import CountWrites, read_blocked_share
from smsfilter.store.figures.totals import Totals
from smsfilter.store.learning.lessons import Lessons, Regraded
from smsfilter.store.learning.log import LogEntry, encode_content
from smsfilter.store.messages.entries import Verdict
from smsfilter.store.messages.records import Record, RecordSet, RecordWrites, encode_json
from smsfilter.store.scripts import Call
from smsfilter.store.server.connection import Store
from smsfilter.worker.ingest.batch import LOST
from smsfilter.worker.ingest.part import Part
from smsfilter.worker.ingest.plan import Effects, Plan
from smsfilter.worker.ingest.writes import new_records, verdict_writes
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.learning.replica import Outcome
from smsfilter.worker.policy.filter import Results
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.policy.trial import status

log = structlog.get_logger()

Kind = TypeVar("Kind", bound=Changes)

_TIDY_AFTER_BYTES, _BYTES_AN_ENTRY = 2**20, 100


class ConflictError(SmsFilterError):
    """Redis refused a commit, since another worker has taken its entries or changed its records."""


class Committer:
    """Sends a worker's commits in order, and delays reading each reply until it is needed.

    Any method may therefore raise an earlier commit's error. After any error, call `abandon`.
    """

    def __init__(
        self, store: Store, consumer: str, reader: LogReader, policies: PolicyReader
    ) -> None:
        self._store, self._consumer = store, consumer
        self._reader, self._policies = reader, policies
        self._sent: deque[tuple[Call[Committed], Changes]] = deque()
        self._appended: deque[Committed] = deque()
        # `_waiting` is the commit that is prepared but not yet sent, if there is one. It is paired
        # with the encoded log entry that the commit may append.
        self._waiting: tuple[VerdictChanges, bytes] | None = None
        self._tidying: Call[None] | None = None
        self._untidy_bytes = 0
        self._has_new_figures = False
        # `_blocked_share` is the share of all traffic that is blocked. Audits sample blocked and
        # delivered messages separately, and this share is used to weight the two samples.
        self._blocked_share: float | None = None
        # `_was_holding` is whether a hold was active when the rolling figures were last written.
        self._was_holding = False
        # `has_regraded` is set when a commit appends a `Regraded` entry to the log. Such an entry
        # corrects verdicts in the rolling figures, and the flag tells the worker to apply it at
        # once.
        self.has_regraded = False
        # `has_copies_to_erase` is set when a commit forgets a message. It is cleared once the
        # message's copies have been erased from the input stream and the dead letters.
        self.has_copies_to_erase = False

    @property
    def is_settled(self) -> bool:
        return not (self._sent or self._waiting)

    @property
    def waiting_observations(self) -> int:
        """The number of observations in the commit that is prepared but not yet sent to Redis.

        An observation is one message's evidence on whether the traffic is unfamiliar to the model.
        Workers pool their observations in Redis in order to decide whether to start a hold.
        """
        observed = self._waiting and self._waiting[0].observed
        return len(observed.new) if observed else 0

    def waits_with_any(self, ids: Iterable[str]) -> bool:
        """Return whether the prepared but unsent commit writes a record for any of these ids."""
        changes = self._waiting and self._waiting[0]
        return bool(changes and not {*changes.new.ids, *changes.records.ids}.isdisjoint(ids))

    def abandon(self) -> None:
        """Stop waiting for the commits that were sent, and discard any unsent commit.

        The log and the worker's pending entries will later show which of the commits succeeded.
        """
        self._appended.clear()
        calls = [*(call for call, _ in self._sent), self._tidying]
        self._sent.clear()
        self._waiting = self._tidying = None
        for call in filter(None, calls):
            call.close()

    def commit_labels(self, part: Part, records: RecordSet) -> None:
        """Send the first of the two commits for a slice of a batch.

        This commit appends the slice's lessons to the log, and writes the records that they change.
        """
        plan = part.plan
        ids, steps = plan.labels.ids, plan.logged_steps() if plan.has_logged_steps else []
        if not (ids or plan.labels.entries):
            return
        changes = self._changes(LabelChanges, records.writes(ids), plan, plan.labels)
        changes.steps, changes.generation = len(steps), plan.generation
        changes.forgotten, changes.requeued = plan.labels.forgotten, plan.labels.requeued
        changes.waiting = plan.labels.waiting
        changes.no_longer_waiting = plan.labels.no_longer_waiting
        changes.finishes_span = plan.is_unbroken and not (plan.rest.entries or part.ordinary)
        content = encode_content(Lessons(part.policy.narrowed_to(steps), steps))
        self.send_what_waits()
        if not all(_may_go_ahead_of(earlier, ids) for _, earlier in self._sent):
            self.wait()
        self._note_sent(commit_labels.start(self._store, changes=changes, content=content), changes)

    def next_appended(self, content: Lessons) -> LogEntry:
        """Return the next log entry that `commit_labels` appended, waiting for Redis if necessary.

        Each entry is returned only once.
        """
        if not self._appended:
            self.wait()
        appended = self._appended.popleft()
        return LogEntry(appended.head, appended.chain, appended.total, content)

    def commit_verdicts(
        self,
        own: Judged,
        records: RecordSet,
        results: Results,
        part: Part | None = None,
        *,
        is_last: bool,
    ) -> Judged:
        """Commit verdicts with their records and counts, and return the messages to add to tallies.

        Every verdict is written by this method. The scored messages come from two places:

        - `own` holds the messages that are not in the log, which only this worker has scored.
        - `results` may come from applying a log entry. The commit then publishes that entry too.

        `part` is the slice of the batch that is being committed. The commit acknowledges each of
        the slice's input entries that `commit_labels` has not already acknowledged.

        `is_last` marks the last commit of a batch, which also carries the rolling figures. That
        commit is not sent until `send_what_waits` or `wait` is called.
        """
        outcome = results if isinstance(results, Outcome) else None
        plan = part.plan if part else None
        planned, ordinary = own.split({*plan.unlogged} if plan else set())
        _note_in_records(
            [*planned.verdicts(), *(outcome.judged.verdicts() if outcome else ())],
            outcome,
            records.by_id,
        )
        released = _release(outcome.called_ham, records.by_id) if outcome else []
        own = own.split(plan.so_far)[1] if plan else own
        judged = _in_order(own, outcome.judged, part) if outcome else own
        effects, theirs = plan.rest if plan else Effects(), outcome.ids if outcome else []
        writes = records.writes([*dict.fromkeys([*theirs, *effects.ids])])
        changes = self._changes(VerdictChanges, writes, plan, effects)
        changes.verdicts, changes.refused = verdict_writes(judged), effects.refused
        changes.observed = Observed(
            self._policies.hold_begun_by, results.observations, results.begins_hold
        )
        if part:
            changes.new = new_records(part.ordinary, ordinary)
            changes.entries += part.ordinary.entry_ids
            changes.finishes_span, changes.counts = part.plan.is_unbroken, _counts(own)
        if outcome:
            changes.publication = _publication(outcome, theirs, plan, released)
            self.has_regraded |= bool(outcome.regraded)
        is_holding = self._reader.replica.filter.hold.level > 0
        self._has_new_figures |= bool(outcome) or is_holding != self._was_holding
        if self._has_new_figures and (is_last or (outcome and outcome.is_reset)):
            changes.figures = self._figures(with_spread=False)
        if changes.entries or changes.publication or changes.figures:
            self.send_what_waits()
            self._waiting = changes, encode_content(Regraded(outcome.regraded)) if outcome else b""
            if not is_last:
                self.send_what_waits(may_tidy=False)
        return judged

    def commit_figures(self, *, with_spread: bool) -> None:
        changes = self._changes(VerdictChanges, RecordWrites([], [], []), None, Effects())
        self.wait()
        if with_spread or self._reader.replica.grader.audits.contents():
            self._blocked_share = read_blocked_share(self._store)
        changes.figures = self._figures(with_spread=with_spread)
        self._send(changes)

    def wait(self) -> None:
        """Send the unsent commit, if there is one, and read all the replies."""
        self.send_what_waits()
        self.read_replies()

    def send_what_waits(self, *, may_tidy: bool = True) -> None:
        """Send the prepared commit, if there is one, once all earlier commits have succeeded.

        With `may_tidy`, Redis may then be asked to delete data that is past its retention. That is
        safe only after a batch's last commit. Any earlier, Redis could delete a record that the
        worker has already read and is about to change.
        """
        if self._waiting:
            self.read_replies()
            waiting, self._waiting = self._waiting, None
            self._send(*waiting)
            if may_tidy and self._untidy_bytes >= _TIDY_AFTER_BYTES:
                self._tidying, self._untidy_bytes = tidy.start(self._store), 0

    def read_replies(self) -> None:
        """Read the replies to the commits that were sent."""
        tidying, self._tidying = self._tidying, None
        if tidying:
            with tidying:
                tidying.reply()
        while self._sent:
            call, changes = self._sent.popleft()
            with call:
                reply = call.reply()
            self._reader.note_published(reply.published)
            if reply.conflict:
                raise ConflictError(f"a commit was refused: {reply.conflict}")
            self._note_done(changes, reply)

    def _send(self, changes: VerdictChanges, content: bytes = b"") -> None:
        call = commit_verdicts.start(self._store, changes=changes, content=content)
        self._untidy_bytes += changes.new.size
        self._note_sent(call, changes)

    def _note_sent(self, call: Call[Committed], changes: Changes) -> None:
        self.has_copies_to_erase |= bool(changes.to_erase)
        self._sent.append((call, changes))
        self._untidy_bytes += sum(len(one) for one in changes.records.new if one)
        self._untidy_bytes += _BYTES_AN_ENTRY * len(changes.entries)

    def _note_done(self, changes: Changes, reply: Committed) -> None:
        if isinstance(changes, VerdictChanges):
            _log_warnings(changes, has_published=reply.has_published)
        elif isinstance(changes, LabelChanges) and changes.steps:
            self._appended.append(reply)

    def _changes(
        self, kind: type[Kind], records: RecordWrites, plan: Plan | None, effects: Effects
    ) -> Kind:
        """Return a new label commit or verdict commit, with the fields common to both filled in."""
        lost = sum(reason == LOST for _, reason in effects.refused)
        return kind(
            self._reader.cursor,
            self._consumer,
            records,
            entries=[*effects.entries],
            span=plan.span if plan else None,
            to_erase=effects.to_erase,
            no_messages=effects.no_messages,
            totals=Totals(duplicates=effects.duplicates, lost=lost),
        )

    def _figures(self, *, with_spread: bool) -> FigureWrites:
        replica, self._has_new_figures = self._reader.replica, False
        self._was_holding = replica.filter.hold.level > 0
        figures = replica.figures(self._blocked_share) | status(
            replica.filter, self._policies.rulebook.terms
        )
        defined = ((name, repr(value)) for name, value in figures.items() if value is not None)
        return FigureWrites(
            [text for pair in defined for text in pair],
            [name for name, value in figures.items() if value is None],
            encode_json(replica.grader.spread(self._blocked_share)).decode()
            if with_spread
            else None,
        )


def _log_warnings(changes: VerdictChanges, *, has_published: bool) -> None:
    if has_published and changes.publication and changes.publication.totals.drifts:
        log.warning("drift detected: the error rate has risen")
    for reason, count in Counter(why.partition(":")[0] for _, why in changes.refused).items():
        log.warning("dead letters", reason=reason, entries=count)


def _in_order(own: Judged, logged: Judged, part: Part | None) -> Judged:
    """Merge two sets of scored messages into the order of the input stream.

    `logged` holds the messages that were written to the log, and `own` holds the rest.
    """
    if not (own and logged and part):
        return own or logged
    both, steps = Judged(), part.steps
    both.extend(own)
    both.extend(logged)
    places = {steps.ids[row]: row for row in steps.rows_of_messages()}
    return both.select(sorted(range(len(both)), key=lambda row: places[both.ids[row]]))


def _counts(judged: Judged) -> CountWrites:
    return CountWrites.of(judged.times, judged.customers, judged.decisions)


def _publication(
    outcome: Outcome, ids: Sequence[str], plan: Plan | None, released: list[str]
) -> Publication:
    return Publication(
        outcome.position,
        outcome.total,
        [name for name in ids if not plan or name not in plan.unlogged],
        Totals(learned=outcome.learned, drifts=outcome.drifts, reports=outcome.reports),
        outcome.is_reset,
        _counts(outcome.judged),
        [encode_json(question).decode() for question in outcome.questions],
        bool(outcome.regraded),
        released,
        outcome.is_indexed,
    )


def _note_in_records(
    verdicts: list[Verdict], outcome: Outcome | None, records: Mapping[str, Record]
) -> None:
    """Update messages' records with their verdicts, and with the log position of their lessons.

    A message whose record has expired is skipped.
    """
    for verdict in verdicts:
        record = records.get(verdict.id)
        if record and not (record.verdict or record.early):
            record.keep(verdict)
    if outcome:
        for record in map(records.get, outcome.taught):
            if record and record.taught_at:
                record.taught_at = outcome.position


def _release(called_ham: list[str], records: Mapping[str, Record]) -> list[str]:
    """Mark blocked messages that were labelled ham as released, and return their ids.

    A gateway may then deliver these messages. Each is released only once, even if its label changes
    again.
    """
    released = []
    for name in called_ham:
        if (record := records.get(name)) and record.was_blocked and not record.is_released:
            record.is_released = True
            released.append(name)
    return released


def _may_go_ahead_of(earlier: Changes, ids: list[str]) -> bool:
    """Return whether a commit of labels may be sent while an earlier commit is unconfirmed.

    `ids` names the labelled messages. Sending is safe if `earlier` is a commit of verdicts that
    changes none of these messages' records.
    """
    return isinstance(earlier, VerdictChanges) and set(ids).isdisjoint(earlier.records.ids)

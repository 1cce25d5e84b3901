"""Write plans, verdicts and figures to Redis, in all-or-nothing commits."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Self

import structlog

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.commit import Changes, Committed, FigureWrites, Observed, Publication, commit
from smsfilter.store.connection import Store
from smsfilter.store.counts import CountWrites
from smsfilter.store.entries import BINARY, UNFAMILIAR, WARM_UP, Verdict, verdict_fields
from smsfilter.store.lessons import Lessons, Regraded, Step
from smsfilter.store.log import LogEntry, encode_content
from smsfilter.store.records import Record, RecordSet, RecordWrites, encode_json
from smsfilter.store.scripts import Call
from smsfilter.store.totals import Totals
from smsfilter.worker.ingest.inbox import LOST
from smsfilter.worker.ingest.plan import Effects, Plan
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.learning.replica import Outcome
from smsfilter.worker.policy.filter import Results
from smsfilter.worker.policy.trial import status

log = structlog.get_logger()

_LEAST_DOUBT, _SUREST = 0.25, 0.99  # A score beyond these is not worth a question.


class ConflictError(SmsFilterError):
    """Redis refused a commit, since another worker has taken its entries or changed its records."""


class Committer:
    """Sends a worker's commits in order, and reads a reply only when it has to.

    So any method may raise the error of an earlier commit. Use it in a `with`, which awaits the
    last ones.
    """

    def __init__(
        self, store: Store, consumer: str, reader: LogReader, policies: PolicyReader
    ) -> None:
        self._store, self._consumer = store, consumer
        self._reader, self._policies = reader, policies
        self._sent: deque[tuple[Call[Committed], Changes]] = deque()
        self._appended: deque[Committed] = deque()
        self._has_new_figures = False
        self._was_holding = False  # As the figures last said.
        self.has_regraded = False  # Set by a commit that appends a `Regraded`.
        self.has_copies_to_erase = False  # Set by a commit that forgets; cleared by who erases.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.wait()
        finally:
            self._appended.clear()
            while self._sent:  # Whether it went through, the log and the pending entries will say.
                self._sent.pop()[0].close()

    def commit_labels(self, plan: Plan, records: RecordSet) -> None:
        """Send a plan's first commit: its lessons, and the records that its labels change."""
        ids, steps = plan.labels.ids, plan.logged_steps() if plan.has_logged_steps else []
        if not ids:
            return
        changes = self._changes(records.writes(ids), plan, plan.labels)
        changes.steps, changes.generation = len(steps), plan.generation
        changes.finishes_span = plan.is_unbroken and not plan.rest.entries
        content = encode_content(Lessons(plan.screened.policy.narrowed_to(steps), steps))
        if not all(_may_go_ahead_of(earlier, ids) for _, earlier in self._sent):
            self.wait()
        self._send(changes, content)

    def next_appended(self, content: Lessons) -> LogEntry:
        """Return the oldest entry that `commit_labels` has appended, and nobody has asked for."""
        if not self._appended:
            self.wait()
        appended = self._appended.popleft()
        return LogEntry(appended.head, appended.chain, appended.total, content)

    def commit_verdicts(
        self,
        judged: list[tuple[Step, Verdict]],
        records: RecordSet,
        results: Results,
        plan: Plan | None = None,
        *,
        is_last: bool,
    ) -> None:
        """Send verdicts with their records and counts. Every verdict goes this way.

        With them go the rest of the plan that gave them and, if the results are the outcome of a
        log entry, its publication. The last of a batch also carries the figures.
        """
        outcome = results if isinstance(results, Outcome) else None
        verdicts = [verdict for _, verdict in judged]
        _note_in_records(verdicts, outcome, records.by_id)
        released = _release(outcome.called_ham, records.by_id) if outcome else []
        if plan and plan.so_far:
            judged = plan.whole(judged)
            verdicts = [verdict for _, verdict in judged]
        effects, theirs = plan.rest if plan else Effects(), outcome.ids if outcome else []
        ids = [*dict.fromkeys([*theirs, *effects.ids])]
        changes = self._changes(records.writes(ids), plan, effects)
        changes.verdicts = [*map(verdict_fields, verdicts)]
        changes.doubtful = [v.id for v in verdicts if not v.campaign and _is_doubtful(v)]
        changes.observed = Observed(
            self._policies.hold_begun_by, results.observations, results.begins_hold
        )
        if plan:
            changes.finishes_span, changes.is_last = plan.is_unbroken, is_last
            own = [pair for pair in judged if pair[0].id in plan.unlogged] if outcome else judged
            changes.counts = CountWrites.of(own)
        if outcome:
            changes.publication = _publication(outcome, theirs, plan, released)
            self.has_regraded |= bool(outcome.regraded)
        is_holding = self._reader.replica.filter.hold.level > 0
        self._has_new_figures |= bool(outcome) or is_holding != self._was_holding
        if self._has_new_figures and (is_last or (outcome and outcome.is_reset)):
            changes.figures = self._figures(with_spread=False)
        if changes.entries or changes.publication or changes.figures or changes.is_last:
            self.wait()
            self._send(changes, encode_content(Regraded(outcome.regraded)) if outcome else b"")

    def commit_figures(self, *, with_spread: bool) -> None:
        changes = self._changes(RecordWrites([], [], []), None, Effects())
        changes.figures = self._figures(with_spread=with_spread)
        self.wait()
        self._send(changes)

    def wait(self) -> None:
        """Read the replies to the commits that were sent."""
        while self._sent:
            call, changes = self._sent.popleft()
            with call:
                reply = call.reply()
            self._reader.note_published(reply.published)
            if reply.conflict:
                raise ConflictError(f"a commit was refused: {reply.conflict}")
            self._note_done(changes, reply)

    def _send(self, changes: Changes, content: bytes = b"") -> None:
        call = commit.start(self._store, changes=changes, content=content)
        self.has_copies_to_erase |= bool(changes.to_erase)
        self._sent.append((call, changes))

    def _note_done(self, changes: Changes, reply: Committed) -> None:
        if changes.steps:
            self._appended.append(reply)
        if reply.has_published and changes.publication and changes.publication.totals.drifts:
            log.warning("drift detected: the error rate has risen")
        for reason, count in Counter(why.partition(":")[0] for _, why in changes.refused).items():
            log.warning("dead letters", reason=reason, entries=count)

    def _changes(self, records: RecordWrites, plan: Plan | None, effects: Effects) -> Changes:
        lost = sum(reason == LOST for _, reason in effects.refused)
        return Changes(
            self._reader.cursor,
            self._consumer,
            records,
            entries=[*effects.entries],
            span=plan.span if plan else None,
            waiting=effects.waiting,
            no_longer_waiting=effects.no_longer_waiting,
            forgotten=effects.forgotten,
            to_erase=effects.to_erase,
            no_messages=effects.no_messages,
            requeued=effects.requeued,
            refused=effects.refused,
            totals=Totals(duplicates=effects.duplicates, lost=lost),
        )

    def _figures(self, *, with_spread: bool) -> FigureWrites:
        replica, self._has_new_figures = self._reader.replica, False
        self._was_holding = replica.filter.hold.level > 0
        figures = replica.figures() | status(replica.filter, self._policies.rulebook.terms)
        defined = ((name, repr(value)) for name, value in figures.items() if value is not None)
        return FigureWrites(
            [text for pair in defined for text in pair],
            [name for name, value in figures.items() if value is None],
            encode_json(replica.grader.spread()).decode() if with_spread else None,
        )


def _is_doubtful(verdict: Verdict) -> bool:
    """Return whether the score decided, or nearly did, and could well be wrong."""
    if verdict.reason in (WARM_UP, UNFAMILIAR):
        return True
    is_by_score = not verdict.rule and verdict.reason != BINARY
    return is_by_score and (_LEAST_DOUBT <= verdict.score < _SUREST or verdict.verdict == "unsure")


def _publication(
    outcome: Outcome, ids: Sequence[str], plan: Plan | None, released: list[str]
) -> Publication:
    return Publication(
        outcome.position,
        outcome.total,
        [name for name in ids if not plan or name not in plan.unlogged],
        Totals(learned=outcome.learned, drifts=outcome.drifts, reports=outcome.reports),
        outcome.is_reset,
        CountWrites.of(outcome.judged),
        [encode_json(question).decode() for question in outcome.questions],
        bool(outcome.regraded),
        released,
    )


def _note_in_records(
    verdicts: list[Verdict], outcome: Outcome | None, records: Mapping[str, Record]
) -> None:
    """Give records their verdicts, and the position of their lessons. Some may have expired."""
    for verdict in verdicts:
        record = records.get(verdict.id)
        if record and not (record.verdict or record.early):
            record.keep(verdict)
    if outcome:
        for record in map(records.get, outcome.taught):
            if record and record.taught_at:
                record.taught_at = outcome.position


def _release(called_ham: list[str], records: Mapping[str, Record]) -> list[str]:
    """Return the ids of those that were blocked. Each is released once, whatever labels follow."""
    released = []
    for name in called_ham:
        if (record := records.get(name)) and record.was_blocked and not record.is_released:
            record.is_released = True
            released.append(name)
    return released


def _may_go_ahead_of(earlier: Changes, ids: list[str]) -> bool:
    """Return whether labels for these ids need not wait: they do not depend on others' verdicts."""
    return earlier.generation is None and set(ids).isdisjoint(earlier.records.ids)

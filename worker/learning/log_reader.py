"""Apply the log in Redis to a worker's replica: its copy of the model and the rolling figures."""

from collections import deque
from collections.abc import Iterator
from typing import NoReturn

import structlog
from msgspec.structs import replace

from smsfilter.store.learning.lessons import (
    Configure,
    Lessons,
    Load,
    ModelSettings,
    Rebuild,
    Regraded,
    Reset,
    Step,
)
from smsfilter.store.learning.log import Cursor, LogEntry, read_log, read_state, skip_step
from smsfilter.store.learning.migrations import EarlierLessons, FirstReleaseLessons
from smsfilter.store.learning.snapshots import CorruptSnapshotError
from smsfilter.store.messages.entries import entry_fields
from smsfilter.store.messages.message import erase_private_fields
from smsfilter.store.messages.records import RecordSet, forgotten_before
from smsfilter.store.server.connection import ForkedError, Store
from smsfilter.worker.learning.policy_reader import refresh_filter
from smsfilter.worker.learning.replica import Outcome, Replica
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.policy.steps import Steps
from smsfilter.worker.quarantine import CRASHED, Quarantine
from smsfilter.worker.snapshots import restore
from smsfilter.worker.snapshots.file_format import Snapshot
from smsfilter.worker.upgrade.grading import grade_as_published

log = structlog.get_logger()

# Applying any log entry has a fixed overhead, which takes about as long as learning `_ENTRY_COST`
# lessons. The overhead counts towards the work after which a snapshot is due.
_ENTRY_COST = 4
# A snapshot is due after a certain number of lessons, and lets the log be trimmed. A lesson longer
# than `_USUAL_LENGTH` characters counts as several, so that long lessons bring the snapshot sooner
# and the log's size in bytes stays limited.
_USUAL_LENGTH = 256
_LOAD_TRIES = 3


class LogReader:
    """Loads a snapshot into a replica, and applies the log entries that follow the snapshot.

    It keeps each entry's results until some worker has published them. A worker passes a
    `quarantine`, which finds and skips any lesson that crashes workers. If `quarantine` is None,
    the reader writes nothing to Redis.
    """

    def __init__(self, store: Store, quarantine: Quarantine | None = None) -> None:
        self._store = store
        self._quarantine = quarantine
        state = read_state(store)
        snapshot, self.cursor = restore.starting_point(store, state)
        self.replica = Replica(snapshot)
        # Compile the numba code now, before applying any log entry that is suspected of crashing
        # workers. Compiling is slow. If it ran while such an entry was being applied, and the
        # worker were killed meanwhile, the entry would be blamed for a crash.
        if quarantine:
            self.replica.filter.warm_up()
            refresh_filter(store, self.replica.filter)
        self.work_since_snapshot = 0
        self.unpublished: deque[Outcome] = deque()
        self._published = state.published
        self._skips = set(store.redis.zrange(store.keys.skips, 0, -1))
        # `_suspect_up_to` is the log's newest position when this reader started. An unpublished
        # entry up to that position is a suspect, since it may have crashed the worker that wrote
        # it.
        self._suspect_up_to = state.head

    def catch_up(self, up_to: int | None = None) -> None:
        """Apply the log up to the position `up_to`, or by default up to its newest entry."""
        while up_to is None or self.cursor.position < up_to:
            entries, head, published = read_log(self._store, self.cursor)
            self.note_published(published)
            up_to = min(up_to or head, head)
            for entry in entries[: up_to - self.cursor.position]:
                self.apply(entry)

    def apply(self, entry: LogEntry, screened: Steps | None = None) -> tuple[Judged, Outcome]:
        """Apply the next log entry to the replica.

        Only the worker that wrote the log entry passes `screened`. It holds all the steps of the
        slice that the entry came from, including the unlabelled messages, which are not in the log.
        Each unlabelled message is then scored after the lessons that precede it in the stream, and
        before the lessons that follow it.

        Return the verdicts of those unlabelled messages, and the results of the log entry itself.
        """
        content = entry.content
        outcome = Outcome(
            position=entry.position, total=entry.total, is_reset=isinstance(content, Reset)
        )
        if isinstance(content, Lessons):
            observes = screened is not None or entry.position > self._published
            groups = map(Steps.of, self._groups(entry.position, content.steps))
            for steps in [screened] if screened else groups:
                self.replica.learn(steps, content.policy, outcome, observes=observes)
            if isinstance(content, EarlierLessons) and entry.position <= self._published:
                grade_as_published(self._store, [*outcome.by_the_log], self.replica.grader)
            if isinstance(content, FirstReleaseLessons):
                outcome.is_indexed = True
                self.replica.model.note_senders_lacking()
            length = sum(len(step.text or "") for step in content.steps)
            self.work_since_snapshot += _ENTRY_COST + max(
                len(content.steps), length // _USUAL_LENGTH
            )
        elif isinstance(content, Regraded):
            self.replica.grader.regrade(content.verdicts)
        elif isinstance(content, Configure):
            self.replica.configure(content.settings)
        else:
            self._change(entry.position, content)
            self.work_since_snapshot += _ENTRY_COST + self.replica.model.lessons
        self.cursor = Cursor(entry.position, entry.chain, self.cursor.skips)

        unlogged = Judged()
        if screened and isinstance(content, Lessons):
            logged = {step.id for step in content.steps if not step.late}
            outcome.judged, unlogged = outcome.judged.split(logged)
        if entry.position > self._published:
            self.unpublished.append(outcome)
        return unlogged, outcome

    def note_published(self, position: int) -> None:
        self._published = position
        while self.unpublished and self.unpublished[0].position <= position:
            self.unpublished.popleft()

    def to_snapshot(self) -> Snapshot:
        return self.replica.to_snapshot(self.cursor.position)

    def _groups(self, position: int, steps: list[Step]) -> Iterator[list[Step]]:
        """Yield a log entry's steps in groups, leaving out any step that is known to crash workers.

        Usually there is one group. If the entry may have crashed a worker, `Quarantine` chooses
        smaller groups, in order to find the step that causes the crash.
        """
        # An entry written after this reader started is not suspected of crashing a worker, and has
        # no skipped steps, so all its steps are taken at once.
        if position > self._suspect_up_to:
            yield steps
            return
        indexes = [i for i in range(len(steps)) if f"{position} {i}".encode() not in self._skips]
        if not self._quarantine or position <= self._published:
            yield [steps[index] for index in indexes]
            return
        while indexes:
            size = self._quarantine.start_try([f"lesson {position} {i}" for i in indexes])
            if not size:
                self._skip(position, indexes[0], steps[indexes[0]])
            yield [steps[index] for index in indexes[:size]]
            self._quarantine.end_try()
            del indexes[:size]

    def _skip(self, position: int, index: int, step: Step) -> NoReturn:
        """Make all workers skip a logged step that crashes them, and make the step a dead letter.

        The record of the step's message is reset or deleted, so that the dead letter can be
        requeued. This method always ends by raising ForkedError, which makes this worker reload its
        model.
        """
        records, letter = RecordSet(self._store, [step.id]), replace(step)
        if step.late:
            erase_private_fields(letter)
            letter.reporter = step.reporter
            if record := records.by_id.get(step.id):
                record.taught_at = 0
        skip_step(
            self._store,
            position=position,
            index=index,
            record=records.writes([step.id]),
            deletes_record=not step.late,
            letter=entry_fields(letter),
            reason=CRASHED,
        )
        log.error("lesson skipped", id=step.id, reason=CRASHED)
        raise ForkedError("a lesson was taken out of the log")

    def _change(self, position: int, change: Reset | Rebuild | Load) -> None:
        match change:
            case Reset(settings):
                self.replica.reset(settings, position)
            case Rebuild(settings):
                self.replica.rebuild(settings, position)
            case Load(snapshot):
                forgotten = forgotten_before(self._store, position)
                self.replica.load(self._read(snapshot, position), forgotten, position)
        if position > max(1, self._suspect_up_to):
            log.info("model replaced", by=change.__struct_config__.tag)

    def _read(self, snapshot: str, position: int) -> Snapshot:
        try:
            return restore.load_snapshot(self._store, snapshot)
        except CorruptSnapshotError as error:
            if read_state(self._store).replaced_at > position:
                # The snapshot cannot be loaded, but a later log entry replaces the model anyway. So
                # use an empty model until that entry.
                return restore.empty(ModelSettings())
            raise restore.ModelLostError(str(error)) from None


def caught_up(store: Store, quarantine: Quarantine | None = None) -> LogReader:
    """Return a reader that has applied the whole log.

    If workers trim the log while it is being read, loading starts over, up to three tries in all.
    """
    tries_left = _LOAD_TRIES
    while True:
        try:
            reader = LogReader(store, quarantine)
            reader.catch_up()
        except ForkedError:
            tries_left -= 1
            if not tries_left:
                raise
        else:
            return reader

"""Keep a replica in step with the log in Redis, and publish what applying it gives."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import structlog

from smsfilter.store.connection import ForkedError, Store
from smsfilter.store.entries import verdict_fields
from smsfilter.store.lessons import Change, Lesson, Lessons, Load, ModelSettings, Rebuild, Reset
from smsfilter.store.log import Cursor, LogEntry, read_log, read_state
from smsfilter.store.records import encode_json, forgotten_before
from smsfilter.store.scripts import script_call
from smsfilter.store.snapshots import CorruptSnapshotError
from smsfilter.worker.learning.replica import Outcome, Replica
from smsfilter.worker.metrics.figures import Figures
from smsfilter.worker.quarantine import REASON, Quarantine
from smsfilter.worker.snapshots import restore
from smsfilter.worker.snapshots.file_format import Snapshot

log = structlog.get_logger()

# An entry costs a replay about as much as this many lessons do.
_ENTRY_COST = 4
_WORTH_A_CALL = 100  # Verdicts: so many are published while the next entry is applied.


class LogReader:
    """With no `suspects`, it only reads: it applies the log and publishes nothing."""

    def __init__(self, store: Store, suspects: Quarantine | None = None) -> None:
        self._store = store
        self._suspects = suspects
        state = read_state(store)
        stored, self.cursor = restore.starting_point(store, state)
        self.replica = Replica(stored, store.settings.window)
        if suspects:  # A suspect must not be blamed for the time that compiling takes.
            self.replica.model.warm_up()
        self.work_since_snapshot = 0
        self._published = state.published
        self._outcomes: list[dict[str, Any]] = []
        self._skips = set(store.redis.zrange(store.keys.skips, 0, -1))
        # Whoever wrote these entries has not published them, and may have died of one.
        self._suspect_up_to = state.head

    def catch_up(self) -> None:
        """Apply the log as far as it reached when called."""
        target = None
        while target is None or self.cursor.position < target:
            entries, head, self._published = read_log(self._store, self.cursor)
            target = target or head
            for entry in entries:
                if self._outcomes and len(self._outcomes[-1]["verdicts"]) >= _WORTH_A_CALL:
                    self._publish({}, b"", meanwhile=partial(self._apply, entry))
                else:
                    self._apply(entry)
            if self.cursor.position > self._published:
                self.publish()
            else:
                self._outcomes.clear()

    def to_snapshot(self) -> Snapshot:
        return self.replica.to_snapshot(self.cursor.position)

    def publish(self, *, with_spread: bool = False) -> None:
        if self._suspects:
            spread = encode_json(self.replica.spread()) if with_spread else b""
            self._publish(self.replica.figures(), spread)

    def _publish(
        self, figures: Figures, spread: bytes, meanwhile: Callable[[], None] | None = None
    ) -> None:
        outcomes = self._outcomes.copy()
        defined = ((name, repr(value)) for name, value in figures.items() if value is not None)
        call = script_call(
            "publish",
            spread,
            cursor=self.cursor,
            outcomes=outcomes,
            figures=[text for pair in defined for text in pair],
            undefined=[name for name, value in figures.items() if value is None],
        )
        first = self._store.send(call, meanwhile)
        del self._outcomes[: len(outcomes)]
        if any(outcome["drifts"] for outcome in outcomes if outcome["position"] >= first):
            log.warning("drift detected: the error rate has risen")

    def _apply(self, entry: LogEntry) -> None:
        if isinstance(entry.content, Lessons):
            outcome = self._learn(entry.position, entry.content)
            self.work_since_snapshot += len(entry.content.lessons) + _ENTRY_COST
        else:
            self._change(entry.position, entry.content)
            outcome = Outcome(clears_metrics=isinstance(entry.content, Reset))
            self.work_since_snapshot += _ENTRY_COST + self.replica.model.lessons
            if entry.position > max(1, self._suspect_up_to):
                log.info("model replaced", by=entry.content.__struct_config__.tag)
        self.cursor = Cursor(entry.position, entry.chain, self.cursor.skips)
        if self._suspects and entry.position > self._published:
            self._outcomes.append(_for_script(entry, outcome))

    def _learn(self, position: int, batch: Lessons) -> Outcome:
        outcome = Outcome()
        indexes = list(range(len(batch.lessons)))
        if self._skips:
            indexes = [i for i in indexes if f"{position} {i}".encode() not in self._skips]
        for part in self._parts(position, batch, indexes):
            self.replica.learn(batch, part, outcome)
        return outcome

    def _parts(self, position: int, batch: Lessons, indexes: list[int]) -> Iterator[list[int]]:
        if not (self._suspects and self._published < position <= self._suspect_up_to):
            yield indexes
            return
        for index in indexes:
            if not self._suspects.may_try(f"lesson {position} {index}"):
                self._skip(position, index, batch.lessons[index])
            yield [index]
        self._suspects.acquit()

    def _skip(self, position: int, index: int, lesson: Lesson) -> None:
        text = () if lesson.late else ("text", lesson.text)
        self._store.run(
            "skip",
            position=position,
            index=index,
            id=lesson.id,
            late=lesson.late,
            fields=["id", lesson.id, *text, "label", lesson.label, "audit", int(lesson.audit)],
            reason=REASON,
            max_dead_letters=self._store.settings.max_dead_letters,
        )
        log.error("lesson skipped", id=lesson.id, reason=REASON)
        raise ForkedError("a lesson was taken out of the log")

    def _change(self, position: int, change: Change) -> None:
        match change:
            case Reset(settings):
                self.replica.reset(settings, position)
            case Rebuild(settings):
                self.replica.rebuild(settings, position)
            case Load(snapshot):
                forgotten = forgotten_before(self._store, position)
                self.replica.load(self._read(snapshot, position), forgotten, position)

    def _read(self, snapshot: str, position: int) -> Snapshot:
        try:
            return restore.load_snapshot(self._store, snapshot)
        except CorruptSnapshotError as error:
            if read_state(self._store).replaced_at > position:
                return restore.empty(ModelSettings())  # A later entry replaces it.
            raise restore.ModelLostError(str(error)) from None


def _for_script(entry: LogEntry, outcome: Outcome) -> dict[str, Any]:
    return {
        "position": entry.position,
        "total": entry.total,
        "verdicts": [verdict_fields(verdict) for verdict in outcome.verdicts],
        "endings": [_without_id(encode_json(verdict).decode()) for verdict in outcome.verdicts],
        "learned": outcome.learned,
        "drifts": outcome.drifts,
        "clears_metrics": outcome.clears_metrics,
    }


def _without_id(verdict_json: str) -> str:
    return verdict_json[verdict_json.index(',"verdict":') + 1 :]


def caught_up(store: Store, suspects: Quarantine | None = None) -> LogReader:
    """Running workers may trim the log while a new follower is loading; it then starts over."""
    tries_left = 3
    while True:
        try:
            follower = LogReader(store, suspects)
            follower.catch_up()
        except ForkedError:
            tries_left -= 1
            if not tries_left:
                raise
        else:
            return follower

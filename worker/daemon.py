"""The worker's loop."""

import os
import secrets
import socket
import time
import traceback
from threading import Event

import structlog
from msgspec import structs

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.connection import LOGIN_ERRORS, REDIS_ERRORS, ForkedError, Store
from smsfilter.store.retention import retention
from smsfilter.worker.explainer import Explainer
from smsfilter.worker.ingest.inbox import Batch, Inbox, parse_batch
from smsfilter.worker.ingest.pipeline import Pipeline, TakenOverError
from smsfilter.worker.learning.log_reader import LogReader, caught_up
from smsfilter.worker.outage import Outage
from smsfilter.worker.quarantine import REASON, Quarantine
from smsfilter.worker.snapshots.restore import start_log
from smsfilter.worker.snapshots.writer import SnapshotWriter

log = structlog.get_logger()

_HEARTBEAT_S = 1.0
_WAIT_MS = 200
_DRAIN_WAIT_MS = 20
_DRAIN_PATIENCE_S = 5
# A live worker holds an entry for milliseconds, and a restart takes longer than this.
_PREDECESSOR_IDLE_S = 0.4
_PAUSE_AFTER_CRASH_S = 0.5


class Worker:
    def __init__(self, store: Store, stop: Event, *, drain: bool = False) -> None:
        self._store, self._stop, self._drain = store, stop, drain
        self._name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._inbox = Inbox(store, self._name)
        self._suspects = Quarantine(store)
        self._snapshots = SnapshotWriter(store)
        self._probes = Explainer(store)
        self._outage = Outage(stop)
        self._follower: LogReader | None = None
        self._has_started = self._has_joined = False
        self._beat_at = 0.0

    def run(self) -> None:
        """Work until `stop` is set or, when draining, until nothing is left."""
        log.info(
            "starting", server=self._store.address.name, namespace=self._store.settings.namespace
        )
        while not self._stop.is_set():
            try:
                self._step(self._follower or self._load())
                self._outage.end()
            except TakenOverError:
                log.warning("another worker has taken this batch over")
                self._inbox.may_hold_entries = True
            except REDIS_ERRORS as error:
                self._recover(error)
            except SmsFilterError:
                raise
            except Exception as error:
                self._survive(error)
        self._leave()

    def _step(self, follower: LogReader) -> None:
        if not self._has_joined:
            self._join(follower)
        read = self._inbox.read(_DRAIN_WAIT_MS if self._drain else _WAIT_MS)
        if read and self._inbox.holds_suspects:
            self._try_alone(read[0], follower)
        else:
            self._suspects.acquit()
            self._intake.process(parse_batch(read))
        self._snapshots.take_if_due(follower)
        self._probes.answer_one(follower.replica.model)

        may_be_done = self._drain and not read
        if may_be_done or time.monotonic() - self._beat_at >= _HEARTBEAT_S:
            self._tidy_up(follower)

    def _tidy_up(self, follower: LogReader) -> None:
        # Early enough that the next heartbeat would not be too late.
        takeover_s = self._store.settings.takeover_s
        self._inbox.take_over(max(takeover_s - 2 * _HEARTBEAT_S, takeover_s / 2))
        follower.publish(with_spread=True)
        if self._heartbeat() == 0 and self._drain:
            self._stop.set()

    def _load(self) -> LogReader:
        start_log(self._store)
        follower = caught_up(self._store, self._suspects)
        model = follower.replica.model
        if not self._has_started:
            _refuse_other_settings(self._store, follower)
        log.info("model loaded", lessons=model.lessons, **structs.asdict(model.settings))
        self._intake = Pipeline(self._store, self._name, follower)
        self._follower = follower
        return follower

    def _join(self, follower: LogReader) -> None:
        self._inbox.join()
        follower.publish()
        self._heartbeat()
        if not self._has_started:
            # What a killed worker left comes first, so that a restart keeps the order of lessons.
            self._inbox.take_over(_PREDECESSOR_IDLE_S)
            log.info("ready", worker=self._name)
        self._has_started = self._has_joined = True

    def _try_alone(self, suspect: tuple[bytes, list[bytes] | None], follower: LogReader) -> None:
        follower.catch_up()
        entry_id = suspect[0].decode()
        is_innocent = self._suspects.may_try(f"entry {entry_id}")
        self._intake.process(
            parse_batch([suspect]) if is_innocent else Batch([], [(entry_id, REASON)])
        )

    def _heartbeat(self, *, leaving: bool = False) -> int:
        self._beat_at = time.monotonic()
        settings = self._store.settings
        backlog: int = self._store.run(
            "heartbeat",
            consumer=self._name,
            leaving=leaving,
            spam_threshold=repr(settings.spam_threshold),
            unsure_threshold=repr(settings.unsure_threshold),
            **retention(settings),
        )
        return backlog

    def _recover(self, error: Exception) -> None:
        self._has_joined = False
        if isinstance(error, ForkedError):
            self._follower = None
            self._outage.wait("the log has changed under this worker; reloading the model")
            return
        self._store.disconnect()
        cause = self._store.describe(error)
        gives_up = self._drain and self._outage.duration_s > _DRAIN_PATIENCE_S
        if not self._has_started and (gives_up or isinstance(error, LOGIN_ERRORS)):
            raise SmsFilterError(cause)
        self._outage.wait(cause)

    def _survive(self, error: Exception) -> None:
        # Where it happened, but not the error's own words: they could quote a message.
        where = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{where.filename}:{where.lineno}"
        log.error("crashed; reloading", error=type(error).__name__, at=place)
        self._follower, self._has_joined = None, False
        self._inbox.holds_suspects = True
        self._suspects.start_afresh()
        self._stop.wait(_PAUSE_AFTER_CRASH_S)

    def _leave(self) -> None:
        try:
            if self._follower and self._has_joined:
                self._suspects.acquit()
                self._snapshots.take_if_due(self._follower, leaving=True)
                self._follower.publish(with_spread=True)
                self._heartbeat(leaving=True)
        except REDIS_ERRORS as error:
            log.warning("left without a goodbye", cause=self._store.describe(error))
        self._snapshots.wait()
        model = self._follower and self._follower.replica.model
        log.info("stopped", lessons=model and model.lessons, checksum=model and model.checksum())


def _refuse_other_settings(store: Store, follower: LogReader) -> None:
    stored = follower.replica.model.settings
    wanted = structs.asdict(stored.overridden_by(store.settings))
    for name, value in structs.asdict(stored).items():
        if wanted[name] != value:
            flag = f"--{name.replace('_', '-')}"
            raise SmsFilterError(
                f"the stored model has {name} = {value}, and this worker was given {wanted[name]}; "
                f"to switch, run `smsfilter model rebuild {flag} {wanted[name]}`"
            )

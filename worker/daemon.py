"""The worker's main loop, which processes batches of input entries and recovers from errors."""

import os
import secrets
import socket
import time
import traceback
from contextlib import closing
from threading import Event

import structlog
from msgspec import json, structs

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.learning.lessons import ModelSettings
from smsfilter.store.processes.shared_settings import given_values
from smsfilter.store.processes.workers import Beat, heartbeat
from smsfilter.store.server.connection import LOGIN_ERRORS, REDIS_ERRORS, ForkedError, Store
from smsfilter.store.server.memory import check_room
from smsfilter.worker.answerer import Answerer
from smsfilter.worker.campaigns.grouping import Grouper
from smsfilter.worker.ingest.batch import Batch, RawEntry, Refusal, parse_batch
from smsfilter.worker.ingest.committer import ConflictError
from smsfilter.worker.ingest.inbox import Inbox
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.configuring import configure, configure_policy
from smsfilter.worker.learning.log_reader import caught_up
from smsfilter.worker.memory_log import MemoryLog
from smsfilter.worker.model.model import Model
from smsfilter.worker.outage import Outage
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.scanner import Scanner
from smsfilter.worker.quarantine import CRASHED, Quarantine
from smsfilter.worker.rescorer import Rescorer
from smsfilter.worker.snapshots.restore import start_log
from smsfilter.worker.snapshots.writer import SnapshotWriter
from smsfilter.worker.upgrade.from_0_1 import remember_earlier_rows
from smsfilter.worker.upgrade.from_0_2 import rank_stored_blocks, upgrade_campaigns

log = structlog.get_logger()

_HEARTBEAT_S = 1.0
_WAIT_MS = 100
# A batch that is not empty but has fewer than `_TRICKLE` entries means that the worker is keeping
# up with live traffic. The worker then rescores the review queue with the latest model one page at
# a time, instead of all at once, so that the rescoring does not delay new messages.
_TRICKLE = 64
_SHORT_WAIT_MS = 20
_DRAIN_PATIENCE_S = 5
_PAUSE_AFTER_CRASH_S = 0.5


class Worker:
    """The daemon: it feeds batches to a pipeline, and recovers when a batch fails."""

    def __init__(self, store: Store, stop: Event, *, drain: bool = False) -> None:
        self._store, self._stop, self._drain = store, stop, drain
        self._name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._inbox = Inbox(store, self._name)
        self._quarantine = Quarantine(store)
        self._snapshots = SnapshotWriter(store)
        self._answerer = Answerer(store, self._inbox.presence)
        self._rescorer = Rescorer(store)
        self._memory_log = MemoryLog(store)
        self._outage = Outage(stop)
        # The pipeline holds the model, so setting it to None makes the worker reload the model.
        self._pipeline: Pipeline | None = None
        self._has_started = self._has_joined = self._was_idle = False
        self._beat_at = 0.0

    def run(self) -> None:
        """Process entries until the `stop` event is set or, with `drain`, until none is left."""
        log.info(
            "starting", server=self._store.address.name, namespace=self._store.settings.namespace
        )
        # Compile the numba code before entering the main loop. That loop retries after errors, and
        # retrying cannot fix a failure to compile.
        Filter(Model(ModelSettings())).warm_up()
        Scanner(1).find([])
        Grouper().warm_up()
        with closing(self._inbox):
            while not self._stop.is_set() or self._has_read_ahead():
                try:
                    self._step(self._pipeline or self._load())
                    self._outage.end()
                except Exception as error:
                    self._handle(error)
            self._leave()

    def _handle(self, error: Exception) -> None:
        """Recover from an error. Uncommitted entries stay pending, to be read again."""
        if self._pipeline:
            self._pipeline.abandon()
        self._inbox.drop_what_is_ahead()
        self._inbox.may_hold_entries = True
        if isinstance(error, ConflictError):
            log.debug("reading the batch again", cause=str(error))
            # Make the next heartbeat due at once. Redis may have refused the commit because its
            # entries are no longer pending for any worker, as when someone deletes this worker from
            # the consumer group. The heartbeat claims such entries again.
            self._beat_at = 0
        elif isinstance(error, REDIS_ERRORS):
            self._recover(error)
        elif isinstance(error, SmsFilterError):
            raise error
        else:
            self._survive(error)

    def _step(self, pipeline: Pipeline) -> None:
        if not self._has_joined:
            self._join(pipeline)
        is_erasing = pipeline.erase_copies()
        has_more_to_do = self._drain or pipeline.tallies.has_work
        cannot_wait = (
            is_erasing
            or self._answerer.has_work
            or (self._was_idle and pipeline.tallies.is_writing)
        )
        wait_ms = None if cannot_wait else _SHORT_WAIT_MS if has_more_to_do else _WAIT_MS
        entries = self._process_held(pipeline) or self._process_new(pipeline, wait_ms)
        is_behind, model = self._inbox.is_behind, pipeline.reader.replica.model
        self._was_idle = not entries
        pipeline.tallies.take_turn(is_idle=not entries, is_behind=is_behind)
        self._rescorer.rescore_if_due(
            model, at_once=not 0 < entries < _TRICKLE, is_behind=is_behind
        )
        self._snapshots.take_if_due(pipeline.reader)
        self._answerer.take_turn(pipeline, is_idle=not entries)

        may_be_done = self._drain and not (entries or is_erasing)
        if may_be_done or time.monotonic() - self._beat_at >= _HEARTBEAT_S:
            pipeline.settle()
            self._store.check_server()
            self._take_over()
            pipeline.catch_up(with_spread=True)
            is_erasing = pipeline.erase_copies(even_of_others=True)
            beat = self._heartbeat()
            if self._drain and not (beat.backlog or beat.has_more_to_drop or is_erasing):
                self._stop.set()

    def _process_new(self, pipeline: Pipeline, wait_ms: int | None) -> int:
        batch = self._inbox.read_new(wait_ms)
        reads_ahead = self._inbox.should_read_ahead and not self._stop.is_set()
        pipeline.process(batch, self._inbox.read_ahead if reads_ahead else None, is_unbroken=True)
        return len(batch)

    def _process_held(self, pipeline: Pipeline) -> int:
        if self._inbox.may_hold_entries:
            pipeline.settle()
        held = self._inbox.read_held()
        if held and self._inbox.holds_suspects:
            self._try_suspects(held, pipeline)
        elif held:
            pipeline.process(parse_batch(held))
        return len(held)

    def _has_read_ahead(self) -> bool:
        return self._has_joined and self._inbox.is_behind

    def _load(self) -> Pipeline:
        start_log(self._store)
        rank_stored_blocks(self._store)
        upgrade_campaigns(self._store)
        reader = caught_up(self._store, self._quarantine)
        remember_earlier_rows(self._store, lambda: reader)
        model = reader.replica.model
        if not self._has_started:
            _refuse_other_settings(self._store, model.settings)
        log.info("model loaded", lessons=model.lessons, **structs.asdict(model.settings))
        self._pipeline = Pipeline(self._store, self._name, reader)
        return self._pipeline

    def _join(self, pipeline: Pipeline) -> None:
        self._inbox.join()
        configure_policy(self._store, self._name, is_starting=not self._has_started)
        pipeline.catch_up()
        while not configure(self._store, pipeline.reader, is_starting=not self._has_started):
            pipeline.catch_up()
        pipeline.catch_up()
        self._heartbeat()
        # Take over a killed worker's entries before reading new ones, so that a restart keeps the
        # order of lessons.
        self._take_over()
        if not self._has_started:
            log.info("ready", worker=self._name)
        self._has_started = self._has_joined = True

    def _take_over(self) -> None:
        # Take over entries that have been idle for somewhat less than the `takeover_s` setting.
        # This check runs only once per heartbeat, so waiting for the full `takeover_s` would let an
        # entry stay idle for longer than the setting allows.
        takeover_s = self._store.settings.takeover_s
        self._inbox.take_over(max(takeover_s - 2 * _HEARTBEAT_S, takeover_s / 2))

    def _try_suspects(self, read: list[RawEntry], pipeline: Pipeline) -> None:
        """Process a few of the entries that a crashed worker held, to find any that causes crashes.

        `Quarantine` chooses how many to process in this call. The other entries stay pending, and
        are read again later.
        """
        # Apply the log before trying the entries that are suspected of crashing a worker. Otherwise
        # a crash caused by a lesson in the log would be blamed on those entries.
        pipeline.catch_up()
        ids = [entry_id.decode() for entry_id, _ in read]
        size = self._quarantine.start_try([f"entry {entry_id}" for entry_id in ids])
        pipeline.process(parse_batch(read[:size]) or Batch.of([Refusal(ids[0], CRASHED)]))
        self._quarantine.end_try()

    def _heartbeat(self, *, leaving: bool = False) -> Beat:
        self._beat_at = time.monotonic()
        configured = json.encode(given_values(self._store.settings)).decode()
        check_room(self._store)
        beat = heartbeat(self._store, consumer=self._name, leaving=leaving, configured=configured)
        self._memory_log.note(beat)
        if beat.has_more_to_drop:
            self._beat_at = 0
        return beat

    def _recover(self, error: Exception) -> None:
        self._has_joined = False
        if isinstance(error, ForkedError):
            self._pipeline = None
            self._outage.wait("the log has changed under this worker; reloading the model")
            return
        self._store.disconnect()
        cause = self._store.describe(error)
        gives_up = self._drain and self._outage.duration_s > _DRAIN_PATIENCE_S
        if not self._has_started and (gives_up or isinstance(error, LOGIN_ERRORS)):
            raise SmsFilterError(cause)
        self._outage.wait(cause)

    def _survive(self, error: Exception) -> None:
        # Log the error's type and location but not its text, which could quote a message.
        where = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{where.filename}:{where.lineno}"
        log.error("crashed; reloading", error=type(error).__name__, at=place)
        self._pipeline, self._has_joined = None, False
        self._inbox.holds_suspects = True
        self._quarantine.start_afresh()
        self._stop.wait(_PAUSE_AFTER_CRASH_S)

    def _leave(self) -> None:
        try:
            if self._pipeline and self._has_joined:
                self._pipeline.tallies.write_all()
                self._rescorer.rescore(self._pipeline.reader.replica.model)
                self._pipeline.catch_up(with_spread=True)
                self._snapshots.take_if_due(self._pipeline.reader, leaving=True)
                self._heartbeat(leaving=True)
        except (*REDIS_ERRORS, ConflictError) as error:
            log.warning("left without a goodbye", cause=self._store.describe(error))
        self._snapshots.wait()
        model = self._pipeline and self._pipeline.reader.replica.model
        log.info("stopped", lessons=model and model.lessons, checksum=model and model.checksum())


def _refuse_other_settings(store: Store, stored: ModelSettings) -> None:
    wanted = structs.asdict(stored.overridden_by(store.settings))
    for name, value in structs.asdict(stored).items():
        if wanted[name] != value:
            flag = f"--{name.replace('_', '-')}"
            raise SmsFilterError(
                f"the stored model has {name} = {value}, and this worker was given {wanted[name]}; "
                f"to switch, run `smsfilter model rebuild {flag} {wanted[name]}`"
            )

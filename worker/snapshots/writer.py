"""Take snapshots, so that a restart is quick and the log can be trimmed."""

import math
import time
from collections.abc import Collection
from threading import Thread

import structlog

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.learning.log import Cursor
from smsfilter.store.learning.snapshots import (
    ROUTINE,
    Manifest,
    SnapshotLease,
    list_snapshots,
    server_time,
)
from smsfilter.store.server.backoff import Backoff
from smsfilter.store.server.connection import REDIS_ERRORS, Store
from smsfilter.store.server.memory import read_memory
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.snapshots import file_format
from smsfilter.worker.snapshots.file_format import Snapshot

log = structlog.get_logger()

_CHANGED_S = 600
# A snapshot is taken at this interval even with no new lessons. Old log entries and snapshots may
# hold texts that the filter was told to forget, and can be deleted only once newer snapshots exist.
_UNCHANGED_S = 24 * 3600
_LOOK_EVERY_S = 5
_LEASE_PATIENCE_S = 30
# Snapshots must be frequent enough that the log does not fill Redis. So the number of lessons
# between two snapshots is limited to Redis's memory limit divided by `_SERVER_BYTES_PER_LESSON`.
# The log keeps twice that many lessons, which take about a tenth of Redis's memory.
_SERVER_BYTES_PER_LESSON = 4000
_FEWEST_LESSONS = 2000


class SnapshotWriter:
    """Takes a snapshot when one is due.

    The worker's thread copies the replica, and a background thread writes the copy to Redis.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writer = Thread()
        self._looked_at = time.monotonic()
        self._newest: Manifest | None = None
        # A snapshot is due once the log entries since the last snapshot would take as long to
        # replay as `_most_work` lessons.
        self._most_work: float | None = None

    def take_if_due(self, reader: LogReader, *, leaving: bool = False) -> None:
        self._most_work = self._most_work or self._work_that_fits()
        is_costly = reader.work_since_snapshot >= self._most_work
        if leaving:
            self.wait()
        elif self._writer.is_alive() or not (is_costly or self._is_time_to_look()):
            return
        newest = next((found for found in list_snapshots(self._store) if found.position), None)
        if newest != self._newest and self._newest is not None:
            # Another worker has taken a snapshot, so restart the count towards the next snapshot.
            reader.work_since_snapshot, is_costly = 0, False
        self._newest, self._most_work = newest, self._work_that_fits()
        lease = SnapshotLease(self._store)
        if (is_costly or self._is_stale(newest, reader, leaving)) and lease.acquire():
            reader.work_since_snapshot = 0
            copy = (lease, reader.to_snapshot(), reader.cursor)
            self._writer = Thread(target=self._write, args=copy, name="snapshot")
            self._writer.start()

    def wait(self) -> None:
        if self._writer.is_alive():
            self._writer.join()

    def _work_that_fits(self) -> float:
        """Return how many lessons to allow between two snapshots.

        This is the `snapshot_lessons` setting, or less if the log would use too much memory.
        """
        fitting = (read_memory(self._store).max_bytes or math.inf) / _SERVER_BYTES_PER_LESSON
        return min(self._store.settings.snapshot_lessons, max(fitting, _FEWEST_LESSONS))

    def _is_time_to_look(self) -> bool:
        if time.monotonic() - self._looked_at < _LOOK_EVERY_S:
            return False
        self._looked_at = time.monotonic()
        return True

    def _is_stale(self, newest: Manifest | None, reader: LogReader, leaving: bool) -> bool:
        if newest is None:
            return reader.replica.model.lessons > 0
        age_s = server_time(self._store) - newest.created_at
        if newest.chain == reader.cursor.chain:
            return age_s > _UNCHANGED_S
        is_past_it = reader.cursor.position > (newest.position or 0)
        return leaving or age_s > _CHANGED_S or (is_past_it and not self._log_follows(newest))

    def _log_follows(self, snapshot: Manifest) -> bool:
        """Return whether the log still has the entry that follows this snapshot.

        If not, someone has deleted the log, and only the workers have the current model.
        """
        following = (snapshot.position or 0) + 1
        return bool(self._store.redis.xrange(self._store.keys.log, following, following))

    def _write(self, lease: SnapshotLease, stored: Snapshot, cursor: Cursor) -> None:
        try:
            written = lease.write(file_format.encode(stored), cursor, stored.model.lessons, ROUTINE)
        except (*REDIS_ERRORS, SmsFilterError) as error:
            log.warning("snapshot not written", cause=self._store.describe(error))
            return
        if written:
            self._newest = written
            log.info("snapshot written", name=written.name, lessons=written.lessons)


def save_now(
    store: Store, stored: Snapshot, cursor: Cursor | None, reason: str, spare: Collection[str] = ()
) -> Manifest:
    """Write a snapshot at once, for a command. If another snapshot is being written, wait first."""
    data = file_format.encode(stored)
    backoff = Backoff(0.05, 0.05, _LEASE_PATIENCE_S)
    while True:
        lease = SnapshotLease(store)
        written = lease.acquire() and lease.write(data, cursor, stored.model.lessons, reason, spare)
        if written:
            return written
        if not backoff.wait():
            raise SmsFilterError("cannot write a snapshot: another one is being written; try again")

"""Read a worker's share of the input stream, and check each entry against the contract."""

from contextlib import suppress
from itertools import chain

import structlog

from smsfilter.store.keys import GROUP
from smsfilter.store.messages import queue
from smsfilter.store.processes.workers import Presence
from smsfilter.store.server.connection import REDIS_ERRORS, Request, Store
from smsfilter.worker.ingest.batch import LOST, Batch, RawEntry, parse_batch

log = structlog.get_logger()

# This is the most entries that a worker takes over from other workers in one script call. Any
# further entries are taken over at the next heartbeat.
_MOST_TAKEN_OVER = 20_000
_BATCH_BYTES = 2**20
_FIRST_COUNT, _GROWTH = 64, 4


class Inbox:
    """Reads one worker's new and pending entries from the consumer group."""

    def __init__(self, store: Store, consumer: str) -> None:
        self._store = store
        self._consumer = consumer
        self.presence = Presence(store, consumer)
        # `may_hold_entries` is True if Redis may have pending entries for this worker. It is set
        # after any error, since Redis may have delivered entries in a reply that was lost.
        self.may_hold_entries = True
        # `holds_suspects` is True if the pending entries were being processed by a worker that
        # crashed, so that one of them may have caused the crash.
        self.holds_suspects = False
        # `_asked` is the Redis request for the next batch, when that request has been sent ahead,
        # during the work on the current batch. Otherwise it is None.
        self._asked: Request | None = None
        # `_rest` holds the entries left over from a read that was too large for one batch.
        self._rest: list[RawEntry] = []
        # `_count` is how many entries the next read asks for. Redis cannot limit a read by bytes,
        # so the count is adapted to the size of the last entries. After a quiet period the count
        # starts small, since the next entries may be of any size.
        self._count = min(_FIRST_COUNT, store.settings.batch_size)
        # `_fitting` is how many entries fit in one batch, judging by the size of those last read.
        self._fitting = self._count
        self._was_full = False

    def join(self) -> None:
        queue.join_group(self._store)
        self.presence.renew()
        self.may_hold_entries = True

    def close(self) -> None:
        self.drop_what_is_ahead()
        self.presence.close()

    def read_held(self) -> list[RawEntry]:
        """Return a batch of entries that Redis gave to this worker, but that are not acknowledged.

        The worker must process these pending entries before any new entries.
        """
        if not self.may_hold_entries:
            return []
        self.drop_what_is_ahead()
        with self._ask("0") as request:
            held = self._receive(request)
        if not held:
            self.may_hold_entries = self.holds_suspects = False
        return held[: self._fitting]

    def read_new(self, wait_ms: int | None) -> Batch:
        """Return the next batch of new entries, which are consecutive in the stream."""
        if not self._rest:
            asked, self._asked = self._asked, None
            with asked or self._ask(">", wait_ms) as request:
                self._rest = self._receive(request)
        read, self._rest = self._rest[: self._fitting], self._rest[self._fitting :]
        return parse_batch(read)

    @property
    def should_read_ahead(self) -> bool:
        return self._was_full and not self._rest

    @property
    def is_behind(self) -> bool:
        """Whether the worker has a backlog: its next entries are already read or requested."""
        return bool(self._asked or self._rest)

    def read_ahead(self) -> None:
        """Request the next batch without waiting, so that Redis fetches it in the meantime."""
        self._asked = self._ask(">")

    def drop_what_is_ahead(self) -> None:
        """Discard the entries that were read ahead. They stay pending, and are read again."""
        asked, self._asked, self._rest = self._asked, None, []
        if asked:
            # Wait for the reply to the read that was sent ahead. Otherwise Redis might deliver its
            # entries after the worker's next check for pending entries, which would miss them.
            with asked, suppress(*REDIS_ERRORS):
                asked.receive()

    def take_over(self, idle_s: float) -> None:
        """Take over dead workers' entries, and any that another worker has held for `idle_s`."""
        taken, lost, lacks_subscription = queue.take_over(
            self._store,
            consumer=self._consumer,
            idle_ms=round(idle_s * 1000),
            most=_MOST_TAKEN_OVER,
            lost_reason=LOST,
        )
        if lost:
            log.error("entries were deleted by someone else before they were processed", lost=lost)
        if taken:
            log.warning("took over entries that no live worker was processing", entries=taken)
            self.may_hold_entries = self.holds_suspects = True
        if lacks_subscription and self.presence.is_allowed:
            self.presence.renew()

    def _ask(self, after: str, wait_ms: int | None = None) -> Request:
        command = ["XREADGROUP", "GROUP", GROUP, self._consumer, "COUNT", self._count]
        command += ("BLOCK", wait_ms) if wait_ms else ()
        return Request(self._store, [*command, "STREAMS", self._store.keys.input, after])

    def _receive(self, request: Request) -> list[RawEntry]:
        reply = request.receive()
        read: list[RawEntry] = reply[0][1] if reply else []
        size = sum(map(len, chain.from_iterable([fields or () for _, fields in read])))
        most = self._store.settings.batch_size
        self._fitting = max(1, _BATCH_BYTES * len(read) // size) if size else most
        self._was_full = len(read) == self._count
        self._count = min(most, self._fitting, max(_FIRST_COUNT, _GROWTH * len(read)))
        return read

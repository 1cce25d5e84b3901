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

_MOST_TAKEN_OVER = 20_000  # In one script. The next heartbeat takes more.
_BATCH_BYTES = 2**20
_FIRST_COUNT, _GROWTH = 64, 4


class Inbox:
    """One worker's place in the consumer group, with the entries that it holds there."""

    def __init__(self, store: Store, consumer: str) -> None:
        self._store = store
        self._consumer = consumer
        self.presence = Presence(store, consumer)
        # After any error, since a reply that never came may have handed entries to this worker.
        self.may_hold_entries = True
        # What it holds was in the hands of a worker that crashed, and may be the cause.
        self.holds_suspects = False
        self._asked: Request | None = None  # For the next batch, while the worker is busy.
        self._rest: list[RawEntry] = []  # Of a read that was too large for one batch.
        # Redis can limit a read only by count. So the count follows the size of the last entries,
        # and after a quiet spell it starts small: what comes next may be of any size.
        self._count = min(_FIRST_COUNT, store.settings.batch_size)
        self._fitting = self._count  # How many entries of the last read make a batch.
        self._was_full = False

    def join(self) -> None:
        queue.join_group(self._store)
        self.presence.renew()
        self.may_hold_entries = True

    def close(self) -> None:
        self.drop_what_is_ahead()
        self.presence.close()

    def read_held(self) -> list[RawEntry]:
        """Return a batch of the entries that this worker holds already, which come first."""
        if not self.may_hold_entries:
            return []
        self.drop_what_is_ahead()
        with self._ask("0") as request:
            held = self._receive(request)
        if not held:
            self.may_hold_entries = self.holds_suspects = False
        return held[: self._fitting]

    def read_new(self, wait_ms: int | None) -> Batch:
        """Return entries that follow one another in the stream."""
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
        """Whether another batch has been asked for already, since the last one was full."""
        return bool(self._asked or self._rest)

    def read_ahead(self) -> None:
        """Let Redis fetch the next batch while the caller works."""
        self._asked = self._ask(">")

    def drop_what_is_ahead(self) -> None:
        """Forget the entries that were read ahead. They are among those that this worker holds."""
        asked, self._asked, self._rest = self._asked, None, []
        if asked:
            # Or Redis might hand the entries over only after the next look for them.
            with asked, suppress(*REDIS_ERRORS):
                asked.receive()

    def take_over(self, idle_s: float) -> None:
        """Take the entries of workers that are gone, and any that another has held this long."""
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

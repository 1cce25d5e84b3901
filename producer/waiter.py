"""Send messages and wait for their verdicts, for many callers at once.

One thread does all the talking to Redis: it sends whatever has gathered as one batch, and polls
the records of all that wait in one call. A caller only ever waits on a future, so its deadline
holds even when Redis hangs.
"""

import asyncio
import contextlib
import math
import time
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread

import structlog
from msgspec import structs
from pydantic import BaseModel, Field
from redis.exceptions import OutOfMemoryError

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.sender import WRITE_BYTES, Offer, Sender
from smsfilter.store.connection import REDIS_ERRORS, Store
from smsfilter.store.entries import ID_TAKEN, NO_VERDICT_FOR_A_REPORT, Entry, VerdictName
from smsfilter.store.records import read_records

log = structlog.get_logger()

_TOO_LATE, _NO_REDIS, _NO_ROOM = "no verdict in time", "Redis is unavailable", "the backlog is full"
_MIN_POLL_S, _POLL_SHARE_OF_WAIT = 0.0005, 0.1
_BATCH = 1000
_REPLICA_SHARE_OF_DEADLINE = 0.1  # A stalled replica must leave time for the verdict.


class Answer(BaseModel):
    """A message's verdict or, if none came in time, an `unsure` that says why."""

    id: str
    verdict: VerdictName
    score: float | None = None
    model: int | None = None
    reason: str | None = None
    campaign: str | None = None
    degraded: bool = Field(
        default=False, description="The filter gave no verdict. Deliver the message."
    )
    queued: bool = Field(default=True, description="Redis confirmed that it has the message.")


@dataclass(eq=False)
class _Ticket:
    entry: Entry
    answered: asyncio.Future[None]
    answer: Answer | None = None
    is_written: bool = False
    is_queued: bool = False  # Written, and confirmed by a replica if there is one.
    is_abandoned: bool = False

    def degraded(self, reason: str) -> Answer:
        return Answer(
            id=self.entry.id, verdict="unsure", reason=reason, degraded=True, queued=self.is_queued
        )

    def settle(self, answer: Answer) -> None:
        self.answer = answer
        with contextlib.suppress(RuntimeError):  # The server has stopped.
            self.answered.get_loop().call_soon_threadsafe(self.answered.set_result, None)


class VerdictWaiter:
    """Gets a front door's messages their answers, each within `deadline_s`. It never raises."""

    def __init__(self, store: Store) -> None:
        self._store, self._sender = store, Sender(store)
        self._incoming: SimpleQueue[_Ticket] = SimpleQueue()
        self._waiting: list[_Ticket] = []
        self._sent_at = 0.0
        self._is_troubled = False
        Thread(target=self._run, name="verdict waiter", daemon=True).start()

    async def answers(self, entries: list[Entry]) -> list[Answer]:
        loop = asyncio.get_running_loop()
        tickets = [_Ticket(entry, loop.create_future()) for entry in entries]
        for ticket in tickets:
            self._incoming.put(ticket)
        try:
            if tickets:
                futures = [ticket.answered for ticket in tickets]
                await asyncio.wait(futures, timeout=self._store.settings.deadline_s)
        finally:
            for ticket in tickets:
                ticket.is_abandoned = True
        return [
            ticket.answer or ticket.degraded(_TOO_LATE if ticket.is_written else _NO_REDIS)
            for ticket in tickets
        ]

    def _run(self) -> None:
        while True:
            new = self._gather()
            try:
                if new:
                    self._send(new)
                self._answer_from_records(self._waiting)
            except Exception as error:  # Whatever it is, the next caller still needs this thread.
                self._store.disconnect()
                is_known = isinstance(error, (*REDIS_ERRORS, SmsFilterError))
                self._note(self._store.describe(error) if is_known else type(error).__name__)
                for ticket in new:
                    if not (ticket.is_written or ticket.answer):
                        ticket.settle(ticket.degraded(_NO_REDIS))

    def _gather(self) -> list[_Ticket]:
        """Wait for new tickets, or for the next poll, which gets rarer while nothing comes."""
        pause_s = max(_MIN_POLL_S, _POLL_SHARE_OF_WAIT * (time.monotonic() - self._sent_at))
        tickets: list[_Ticket] = []
        with contextlib.suppress(Empty):
            tickets.append(self._incoming.get(timeout=pause_s if self._waiting else None))
            size = 0
            while len(tickets) < _BATCH and size < WRITE_BYTES:
                tickets.append(self._incoming.get_nowait())
                size += len(tickets[-1].entry.text or "")
        self._waiting = [t for t in self._waiting if not (t.answer or t.is_abandoned)]
        return [ticket for ticket in tickets if not ticket.is_abandoned]

    def _send(self, tickets: list[_Ticket]) -> None:
        wait_ms = math.ceil(1000 * _REPLICA_SHARE_OF_DEADLINE * self._store.settings.deadline_s)
        try:
            offer = self._sender.offer([ticket.entry for ticket in tickets], wait_ms)
        except OutOfMemoryError as error:
            offer = Offer([], True, self._store.describe(error))
        self._sent_at = time.monotonic()
        written, refused = tickets[: len(offer.written)], tickets[len(offer.written) :]
        for ticket in written:
            ticket.is_written, ticket.is_queued = True, offer.is_confirmed
            if ticket.entry.reporter:
                ticket.settle(ticket.degraded(NO_VERDICT_FOR_A_REPORT))
        self._waiting += [ticket for ticket in written if not ticket.answer]
        self._note(offer.obstacle if refused or not offer.is_confirmed else None)
        # A retry needs no room to get the verdict that it has already.
        self._answer_from_records(refused)
        for ticket in refused:
            if not ticket.answer:
                ticket.settle(ticket.degraded(_NO_ROOM))

    def _answer_from_records(self, tickets: list[_Ticket]) -> None:
        records = read_records(self._store, [ticket.entry.id for ticket in tickets])
        for ticket, record in zip(tickets, records, strict=True):
            if record is None or record.early:
                continue
            if not record.holds(ticket.entry.text or ""):
                ticket.is_queued = False
                ticket.settle(ticket.degraded(ID_TAKEN))
            elif verdict := record.published(ticket.entry.id):
                is_queued = ticket.is_queued or not ticket.is_written
                ticket.settle(Answer(**structs.asdict(verdict), queued=is_queued))

    def _note(self, trouble: str | None) -> None:
        if trouble and not self._is_troubled:
            log.warning("cannot queue messages", cause=trouble)
        elif self._is_troubled and not trouble:
            log.info("recovered")
        self._is_troubled = bool(trouble)

"""Send messages and wait for their verdicts, for many callers at once.

One thread does all the talking to Redis: it sends whatever has gathered as one batch, and polls
the records of all that wait in one call. A caller only ever waits on a future, so its deadline
holds even when Redis hangs.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread

import structlog

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.sender import Sender
from smsfilter.store.connection import REDIS_ERRORS, Store
from smsfilter.store.entries import Entry
from smsfilter.store.records import read_records
from smsfilter.web.schemas import VerdictOut

log = structlog.get_logger()

ID_TAKEN = "this id was used for another text"
_TOO_LATE, _NO_REDIS, _BACKLOG = "no verdict in time", "Redis is unavailable", "the backlog is full"
_MIN_POLL_S, _POLL_SHARE_OF_WAIT = 0.0005, 0.1
_BATCH = 1000


@dataclass(eq=False)
class _Ticket:
    entry: Entry
    answered: asyncio.Future[None]
    answer: VerdictOut | None = None
    is_queued: bool = False
    is_abandoned: bool = False

    def degraded(self, reason: str) -> VerdictOut:
        return VerdictOut(
            id=self.entry.id, verdict="unsure", reason=reason, degraded=True, queued=self.is_queued
        )

    def settle(self, answer: VerdictOut) -> None:
        self.answer = answer
        with contextlib.suppress(RuntimeError):  # The server has stopped.
            self.answered.get_loop().call_soon_threadsafe(self.answered.set_result, None)


class Gateway:
    def __init__(self, store: Store) -> None:
        self._store, self._sender = store, Sender(store)
        self._incoming: SimpleQueue[_Ticket] = SimpleQueue()
        self._waiting: list[_Ticket] = []
        self._sent_at = 0.0
        self._trouble: str | None = None
        Thread(target=self._run, name="gateway", daemon=True).start()

    async def verdicts(self, entries: list[Entry]) -> list[VerdictOut]:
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
            ticket.answer or ticket.degraded(_TOO_LATE if ticket.is_queued else _NO_REDIS)
            for ticket in tickets
        ]

    def _run(self) -> None:
        while True:
            new = self._gather()
            try:
                if new:
                    self._send(new)
                self._poll()
                self._note(None)
            except (*REDIS_ERRORS, SmsFilterError) as error:
                self._store.disconnect()
                self._note(self._store.describe(error))
                for ticket in new:
                    if not (ticket.is_queued or ticket.answer):
                        ticket.settle(ticket.degraded(_NO_REDIS))

    def _gather(self) -> list[_Ticket]:
        """Wait for new tickets, or for the next poll, which gets rarer while nothing comes."""
        pause_s = max(_MIN_POLL_S, _POLL_SHARE_OF_WAIT * (time.monotonic() - self._sent_at))
        tickets: list[_Ticket] = []
        with contextlib.suppress(Empty):
            tickets.append(self._incoming.get(timeout=pause_s if self._waiting else None))
            while len(tickets) < _BATCH:
                tickets.append(self._incoming.get_nowait())
        self._waiting = [t for t in self._waiting if not (t.answer or t.is_abandoned)]
        return [ticket for ticket in tickets if not ticket.is_abandoned]

    def _send(self, tickets: list[_Ticket]) -> None:
        accepted = len(self._sender.offer([ticket.entry for ticket in tickets])[0])
        self._sent_at = time.monotonic()
        for ticket in tickets[:accepted]:
            ticket.is_queued = True
            self._waiting.append(ticket)
        # A retry needs no room in the backlog to get the verdict that it has already.
        self._answer_from_records(tickets[accepted:])
        for ticket in tickets[accepted:]:
            if not ticket.answer:
                ticket.settle(ticket.degraded(_BACKLOG))

    def _poll(self) -> None:
        self._answer_from_records(self._waiting)

    def _answer_from_records(self, tickets: list[_Ticket]) -> None:
        records = read_records(self._store, [ticket.entry.id for ticket in tickets])
        for ticket, record in zip(tickets, records, strict=True):
            if record is None or record.early:
                continue
            if not record.holds(ticket.entry.text or ""):
                ticket.is_queued = False
                ticket.settle(ticket.degraded(ID_TAKEN))
            elif v := record.published(ticket.entry.id):
                ticket.settle(
                    VerdictOut(
                        id=v.id, verdict=v.verdict, score=v.score, model=v.model, reason=v.reason
                    )
                )

    def _note(self, trouble: str | None) -> None:
        if trouble and not self._trouble:
            log.warning("answering degraded", cause=trouble)
        elif self._trouble and not trouble and self._waiting:
            log.info("recovered")
        elif not trouble:
            return
        self._trouble = trouble

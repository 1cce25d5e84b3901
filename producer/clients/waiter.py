"""Send messages, read records and wait for verdicts, for many callers at once.

One thread does all the talking to Redis: it sends whatever has gathered as one batch, and polls
the records of all that wait in one call. A caller only ever waits to be woken, so its deadline
holds even when Redis hangs.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Literal

from msgspec import Struct
from redis.exceptions import OutOfMemoryError

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.logs import warn
from smsfilter.producer.clients.answers import (
    NO_MEMORY,
    NO_REDIS,
    NO_ROOM,
    NO_WORKER,
    TOO_LATE,
    Answer,
    degraded,
)
from smsfilter.producer.clients.fail_open import FailOpenLog
from smsfilter.producer.sending.input_writer import WRITE_BYTES, InputWriter, Offer
from smsfilter.store.messages.entries import ID_TAKEN, NO_VERDICT_FOR_A_REPORT, Entry
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.processes.workers import has_live_worker
from smsfilter.store.server.connection import REDIS_ERRORS

# What a caller wants for each entry: only to queue it; to queue it and get its verdict; to read its
# id's record once; or to wait until that record has a verdict.
Goal = Literal["queue", "decide", "read", "wait"]

_MIN_POLL_S, _MAX_POLL_S, _POLL_SHARE_OF_WAIT = 0.0005, 0.05, 0.1
_BATCH = 1000
# Each write makes a durable Redis, and so the worker, wait for the disk. So while verdicts are
# pending, fewer than `_FEW` new messages wait until `_COMPANY_S` after the last write, so that more
# messages can share the next write.
_COMPANY_S, _FEW = 0.002, 64
_REPLICA_SHARE_OF_DEADLINE = 0.1  # A stalled replica must leave time for the verdict.
_WORKERS_TRUSTED_S = 0.02  # After a live worker is seen, the check is skipped for this long.
_REST_S = 0.1  # How long the idle thread waits for a message before it checks for other work.
_IDLE_S = 5  # The thread ends after this long without a message. The next message restarts it.


class Order(ABC):
    """One caller's entries, with a ticket for each that says how far it has got."""

    def __init__(self, goal: Goal, entries: Sequence[Entry]) -> None:
        self.tickets = [Ticket(entry, self) for entry in entries]
        self.goal, self.unsettled, self.is_closed = goal, len(entries), False

    @abstractmethod
    def wake(self) -> None:
        """Tell the caller that every ticket is settled. The waiter's thread calls this."""

    def close(self) -> "list[Ticket]":
        """Stop waiting, and return the tickets."""
        # Drop the references to the tickets, which refer back to this order. Collecting such
        # reference cycles causes pauses.
        tickets, self.tickets, self.is_closed = self.tickets, [], True
        return tickets


class Ticket(Struct):
    """What has become of one entry of an order."""

    entry: Entry
    order: Order
    is_tried: bool = False  # The entry may be in the stream, even if Redis never replied.
    is_written: bool = False
    is_queued: bool = False  # Written, and confirmed by a replica if there is one.
    is_settled: bool = False
    answer: Answer | None = None  # Its verdict, or why it failed.
    record: Record | None = None  # For the goals "read" and "wait".

    def settle(self, answer: Answer | None = None) -> None:
        self.answer, self.is_settled, order = answer, True, self.order
        order.unsettled -= 1
        if not (order.unsettled or order.is_closed):
            order.wake()

    def give_up(self, reason: str) -> None:
        if not self.is_settled:
            self.settle(degraded(self.entry.id, reason, queued=self.is_queued))

    def last_word(self) -> Answer:
        if self.answer:
            return self.answer
        reason = TOO_LATE if self.is_written else NO_REDIS
        return degraded(self.entry.id, reason, queued=self.is_queued)


class VerdictWaiter:
    """Carries out callers' orders on one background thread. It never raises."""

    def __init__(self, sender: InputWriter) -> None:
        self._store, self._sender = sender.store, sender
        self._incoming: SimpleQueue[Ticket] = SimpleQueue()
        self._waiting: list[Ticket] = []
        self._thread: Thread | None = None
        self._starting = Lock()
        self._sent_at = self._worker_seen_at = 0.0
        self._busy_since = math.inf
        self._is_troubled = False
        self._failed_open = FailOpenLog(sender.store)
        self._finished_to: object = None
        self.progress_at = 0.0  # When the workers were last seen to finish their oldest entry.

    def take(self, order: Order) -> bool:
        """Accept an order and return True, or return False if it is empty or Redis hangs."""
        hangs = time.monotonic() - self._busy_since > self._store.settings.deadline_s
        if hangs or not order.tickets:
            return False
        with self._starting:
            for ticket in order.tickets:
                self._incoming.put(ticket)
            self._start()
        return True

    def answers(self, tickets: list[Ticket]) -> list[Answer]:
        """Return the answers of a closed order, and note the messages that pass with no verdict."""
        answers = [ticket.last_word() for ticket in tickets]
        if not any(answer.degraded for answer in answers):
            self._failed_open.note_verdicts()
            return answers
        # Leave out entries for a multipart message that is incomplete or refused. Its parts are
        # delivered only with the last part, and never if it is refused.
        queued = {
            t.entry.id for t in tickets if t.is_tried and not (t.entry.so_far or t.entry.grows)
        }
        self._failed_open.note(answers, queued)
        if self._failed_open.has_unwritten:
            with self._starting:
                self._start()
        return answers

    def finish(self) -> None:
        """Try once more to write which messages went out with no verdict."""
        with suppress(*REDIS_ERRORS, SmsFilterError):
            self._failed_open.write()

    def _start(self) -> None:
        if not (self._thread and self._thread.is_alive()):  # A thread does not survive a fork.
            self._thread = Thread(target=self._run, name="verdict waiter", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while True:
            if (new := self._gather()) or self._waiting or self._failed_open.has_unwritten:
                self._busy_since = time.monotonic()
                self._talk_to_redis(new)
                self._busy_since = math.inf
            elif time.monotonic() - self._sent_at > _IDLE_S:
                with self._starting:
                    if self._incoming.empty() and not self._failed_open.has_unwritten:
                        self._thread = None
                        return

    def _gather(self) -> list[Ticket]:
        """Wait for new tickets, or for the next poll, which gets rarer while nothing comes."""
        self._waiting = [t for t in self._waiting if not (t.is_settled or t.order.is_closed)]
        since_s, tickets = time.monotonic() - self._sent_at, list[Ticket]()
        pause_s = min(max(_MIN_POLL_S, _POLL_SHARE_OF_WAIT * since_s), _MAX_POLL_S)
        if self._waiting and since_s < _COMPANY_S and self._incoming.qsize() < _FEW:
            time.sleep(pause_s)
            return tickets
        with suppress(Empty):
            tickets.append(self._incoming.get(timeout=pause_s if self._waiting else _REST_S))
            size = 0
            while len(tickets) < _BATCH and size < WRITE_BYTES:
                tickets.append(self._incoming.get_nowait())
                size += len(tickets[-1].entry.text or "")
        return [ticket for ticket in tickets if not ticket.order.is_closed]

    def _talk_to_redis(self, new: list[Ticket]) -> None:
        try:
            self._waiting += [t for t in new if t.order.goal in ("read", "wait")]
            if to_send := [t for t in new if t.order.goal in ("queue", "decide")]:
                self._send(to_send)
            if new:
                self._sent_at = time.monotonic()
            self._answer_from_records(self._waiting)
            self._watch_workers()
            self._failed_open.write()
        except Exception as error:  # This thread must survive any error, for the next caller.
            self._store.disconnect()
            is_known = isinstance(error, (*REDIS_ERRORS, SmsFilterError))
            self._note(self._store.describe(error) if is_known else type(error).__name__)
            for ticket in new + self._waiting:
                if not ticket.is_written:
                    ticket.give_up(NO_REDIS)

    def _send(self, tickets: list[Ticket]) -> None:
        wait_ms = math.ceil(1000 * _REPLICA_SHARE_OF_DEADLINE * self._store.settings.deadline_s)
        for ticket in tickets:
            ticket.is_tried = True
        try:
            offer, why_not = self._sender.offer([t.entry for t in tickets], wait_ms), NO_ROOM
        except OutOfMemoryError as error:
            offer, why_not = Offer([], True, self._store.describe(error)), NO_MEMORY
        written, refused = tickets[: len(offer.written)], tickets[len(offer.written) :]
        for ticket in written:
            ticket.is_written, ticket.is_queued = True, offer.is_confirmed
            if ticket.order.goal == "queue":
                ticket.settle()
            elif ticket.entry.reporter:
                ticket.give_up(NO_VERDICT_FOR_A_REPORT)
        self._waiting += [ticket for ticket in written if not ticket.is_settled]
        self._note(offer.obstacle if refused or not offer.is_confirmed else None)
        # A retried message may have a verdict already, so look for one even if there was no room.
        self._answer_from_records([t for t in refused if t.order.goal == "decide"])
        for ticket in refused:
            ticket.is_tried = False
            ticket.give_up(why_not)

    def _answer_from_records(self, tickets: list[Ticket]) -> None:
        records = read_records(self._store, [ticket.entry.id for ticket in tickets])
        for ticket, r in zip(tickets, records, strict=True):
            if ticket.order.goal != "decide":
                if ticket.order.goal == "read" or (r and r.published(ticket.entry.id)):
                    ticket.record = r
                    ticket.settle()
                continue
            if r is None or r.early or r.is_report:
                continue
            if ticket.entry.grows and r.lacks_some_of(ticket.entry.text or ""):
                continue
            if not (ticket.entry.grows or r.holds(ticket.entry.text or "")):
                ticket.is_queued = False
                ticket.give_up(ID_TAKEN)
            elif r.verdict:
                found = r.verdict, r.score, r.model, r.reason, r.campaign
                is_queued = ticket.is_queued or not ticket.is_written
                ticket.settle(Answer(ticket.entry.id, *found, queued=is_queued))

    def _watch_workers(self) -> None:
        """Give up on the undecided messages if no worker is live, or else note any progress."""
        if time.monotonic() - self._worker_seen_at < _WORKERS_TRUSTED_S:
            return
        if not (deciding := [t for t in self._waiting if t.order.goal == "decide"]):
            return
        if has_live_worker(self._store):
            self._worker_seen_at = time.monotonic()
            finished_to = self._store.redis.hget(self._store.keys.ledger, "finished_to")
            if finished_to != self._finished_to:
                self._finished_to, self.progress_at = finished_to, time.monotonic()
        else:
            for ticket in deciding:
                ticket.give_up(NO_WORKER)

    def _note(self, trouble: str | None) -> None:
        if trouble and not self._is_troubled:
            warn(f"cannot queue messages: {trouble}")
        self._is_troubled = bool(trouble)

"""Send messages and wait for their verdicts, for many callers at once.

One thread does all the talking to Redis: it sends whatever has gathered as one batch, and polls
the records of all that wait in one call. A caller only ever waits to be woken, so its deadline
holds even when Redis hangs.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread

from redis.exceptions import OutOfMemoryError

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.logs import warn
from smsfilter.producer.answers import (
    NO_MEMORY,
    NO_REDIS,
    NO_ROOM,
    NO_WORKER,
    TOO_LATE,
    Answer,
    degraded,
)
from smsfilter.producer.fail_open import FailOpenLog
from smsfilter.producer.sender import WRITE_BYTES, Offer, Sender
from smsfilter.store.connection import REDIS_ERRORS, Store
from smsfilter.store.entries import ID_TAKEN, NO_VERDICT_FOR_A_REPORT, Entry
from smsfilter.store.records import read_records
from smsfilter.store.workers import has_live_worker

_MIN_POLL_S, _POLL_SHARE_OF_WAIT = 0.0005, 0.1
_BATCH = 1000
# Each write makes a durable Redis wait for its disk, and the worker with it. So while verdicts are
# due, a few new messages wait this long after the last write, for company.
_COMPANY_S, _FEW = 0.002, 64
_REPLICA_SHARE_OF_DEADLINE = 0.1  # A stalled replica must leave time for the verdict.
_WORKERS_TRUSTED_S = 0.02  # For so long after a live one was seen, nobody looks again.
_REST_S = 0.1  # Between two looks for other work, while no message comes.
_IDLE_S = 5  # Then the thread ends, and the next message starts another.


class Order:
    """One caller's messages, and the answers that they have so far."""

    def __init__(self, items: Sequence[Entry | Answer], wake: Callable[[], object]) -> None:
        """`wake` is called, from any thread, once all have an answer."""
        self._items = [item if isinstance(item, Answer) else _Ticket(item, self) for item in items]
        self.tickets = [item for item in self._items if isinstance(item, _Ticket)]
        self.unanswered, self.wake, self.is_closed = len(self.tickets), wake, False

    def close(self) -> list[Answer]:
        """Stop waiting, and return the answers. What has none by now is degraded."""
        # It lets go of the tickets, which refer to it: collecting such cycles causes pauses.
        items, self._items, self.tickets, self.is_closed = self._items, [], [], True
        return [item if isinstance(item, Answer) else item.last_word() for item in items]


class _Ticket:
    __slots__ = ("answer", "entry", "is_queued", "is_tried", "is_written", "order")

    def __init__(self, entry: Entry, order: Order) -> None:
        self.entry, self.order = entry, order
        self.answer: Answer | None = None
        self.is_tried = False  # It may be in the stream, even if Redis never said so.
        self.is_written = False
        self.is_queued = False  # Written, and confirmed by a replica if there is one.

    def settle(self, answer: Answer) -> None:
        self.answer, order = answer, self.order
        order.unanswered -= 1
        if not (order.unanswered or order.is_closed):
            order.wake()

    def give_up(self, reason: str) -> None:
        if not self.answer:
            self.settle(degraded(self.entry.id, reason, queued=self.is_queued))

    def last_word(self) -> Answer:
        reason = TOO_LATE if self.is_written else NO_REDIS
        return self.answer or degraded(self.entry.id, reason, queued=self.is_queued)


class VerdictWaiter:
    """Fills orders. It never raises."""

    def __init__(self, store: Store) -> None:
        self._store, self._sender = store, Sender(store)
        self._incoming: SimpleQueue[_Ticket] = SimpleQueue()
        self._waiting: list[_Ticket] = []
        self._thread: Thread | None = None
        self._starting = Lock()
        self._sent_at = self._worker_seen_at = 0.0
        self._busy_since = math.inf
        self._is_troubled = False
        self._failed_open = FailOpenLog(store)
        self._finished_to: object = None
        self.progress_at = 0.0  # When the workers were last seen to finish their oldest entry.

    def take(self, order: Order) -> bool:
        """Return whether the order is worth waiting for: not while Redis hangs."""
        hangs = time.monotonic() - self._busy_since > self._store.settings.deadline_s
        if hangs or not order.tickets:
            return False
        with self._starting:
            for ticket in order.tickets:
                self._incoming.put(ticket)
            self._start()
        return True

    def close(self, order: Order) -> list[Answer]:
        """Return an order's answers, and take note of the messages that go out with no verdict."""
        tickets, answers = order.tickets, order.close()
        if not any(answer.degraded for answer in answers):
            self._failed_open.note_verdicts()
            return answers
        # The parts of a long message are delivered only with its last, and a refused one never.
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
        if not (self._thread and self._thread.is_alive()):  # A fork leaves it behind.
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

    def _gather(self) -> list[_Ticket]:
        """Wait for new tickets, or for the next poll, which gets rarer while nothing comes."""
        self._waiting = [t for t in self._waiting if not (t.answer or t.order.is_closed)]
        since_s, tickets = time.monotonic() - self._sent_at, list[_Ticket]()
        pause_s = max(_MIN_POLL_S, _POLL_SHARE_OF_WAIT * since_s)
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

    def _talk_to_redis(self, new: list[_Ticket]) -> None:
        try:
            if new:
                self._send(new)
            self._answer_from_records(self._waiting)
            self._watch_workers()
            self._failed_open.write()
        except Exception as error:  # Whatever it is, the next caller still needs this thread.
            self._store.disconnect()
            is_known = isinstance(error, (*REDIS_ERRORS, SmsFilterError))
            self._note(self._store.describe(error) if is_known else type(error).__name__)
            for ticket in new:
                if not ticket.is_written:
                    ticket.give_up(NO_REDIS)

    def _send(self, tickets: list[_Ticket]) -> None:
        wait_ms = math.ceil(1000 * _REPLICA_SHARE_OF_DEADLINE * self._store.settings.deadline_s)
        for ticket in tickets:
            ticket.is_tried = True
        try:
            offer, why_not = self._sender.offer([t.entry for t in tickets], wait_ms), NO_ROOM
        except OutOfMemoryError as error:
            offer, why_not = Offer([], True, self._store.describe(error)), NO_MEMORY
        self._sent_at = time.monotonic()
        written, refused = tickets[: len(offer.written)], tickets[len(offer.written) :]
        for ticket in written:
            ticket.is_written, ticket.is_queued = True, offer.is_confirmed
            if ticket.entry.reporter:
                ticket.give_up(NO_VERDICT_FOR_A_REPORT)
        self._waiting += [ticket for ticket in written if not ticket.answer]
        self._note(offer.obstacle if refused or not offer.is_confirmed else None)
        # A retry needs no room to get the verdict that it has already.
        self._answer_from_records(refused)
        for ticket in refused:
            ticket.is_tried = False
            ticket.give_up(why_not)

    def _answer_from_records(self, tickets: list[_Ticket]) -> None:
        records = read_records(self._store, [ticket.entry.id for ticket in tickets])
        for ticket, r in zip(tickets, records, strict=True):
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
        """Give up on all that wait if no worker is live, and otherwise note any progress."""
        if time.monotonic() - self._worker_seen_at < _WORKERS_TRUSTED_S:
            return
        if has_live_worker(self._store):
            self._worker_seen_at = time.monotonic()
            finished_to = self._store.redis.hget(self._store.keys.ledger, "finished_to")
            if finished_to != self._finished_to:
                self._finished_to, self.progress_at = finished_to, time.monotonic()
        else:
            for ticket in self._waiting:
                ticket.give_up(NO_WORKER)

    def _note(self, trouble: str | None) -> None:
        if trouble and not self._is_troubled:
            warn(f"cannot queue messages: {trouble}")
        self._is_troubled = bool(trouble)

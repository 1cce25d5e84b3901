"""Send messages, read records and wait for verdicts, for many callers at once.

One background thread makes all of the Redis calls. It sends the messages that have accumulated as
one batch, and polls the records of all waiting messages in one call. A caller only ever waits to be
woken, so its deadline holds even when Redis hangs.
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

# A `Goal` is what a caller wants done with each entry. "queue" only queues the entry. "decide"
# queues it and waits for its verdict. "read" reads the record with the entry's id once. "wait"
# polls that record until it has a verdict.
Goal = Literal["queue", "decide", "read", "wait"]

_MIN_POLL_S, _MAX_POLL_S, _POLL_SHARE_OF_WAIT = 0.0005, 0.05, 0.1
_BATCH = 1000
# Small writes are delayed a little, so that more messages share one write. The reason is that a
# durable Redis waits for the disk on every write, which holds up the workers too. Writes are kept
# at least `_COMPANY_S` seconds apart while earlier messages still await their verdicts. There is no
# delay once `_FEW` new messages are ready to be written.
_COMPANY_S, _FEW = 0.002, 64
# A write waits for a Redis replica to confirm it, but only for this fraction of the time allowed
# for a verdict (the `deadline_s` setting). So a stalled replica still leaves time for the verdict.
_REPLICA_SHARE_OF_DEADLINE = 0.1
# After a live worker is seen, the check for live workers is skipped for this many seconds.
_WORKERS_TRUSTED_S = 0.02
# When the background thread is idle, it waits up to `_REST_S` seconds for a new message to send.
# Then it checks whether it has other work, or should exit.
_REST_S = 0.1
# The waiter thread exits after `_IDLE_S` seconds without a message. The next message restarts it.
_IDLE_S = 5


class Order(ABC):
    """Holds one caller's request to the background thread that talks to Redis.

    A request is a list of entries and a `Goal`, which says what to do with them, such as "queue".
    Each entry has a `Ticket`, which tracks that entry's progress.
    """

    def __init__(self, goal: Goal, entries: Sequence[Entry]) -> None:
        self.tickets = [Ticket(entry, self) for entry in entries]
        self.goal, self.unsettled, self.is_closed = goal, len(entries), False

    @abstractmethod
    def wake(self) -> None:
        """Tell the caller that all of its entries have a result. The waiter thread calls this."""

    def close(self) -> "list[Ticket]":
        """Stop waiting for results, and return each entry's `Ticket` with its progress so far."""
        # Each ticket refers back to this object, so clearing `self.tickets` breaks a reference
        # cycle. Otherwise only the garbage collector could free the tickets, and its runs pause the
        # process.
        tickets, self.tickets, self.is_closed = self.tickets, [], True
        return tickets


class Ticket(Struct):
    """Tracks the progress and the result of one entry in a caller's request (an `Order`)."""

    entry: Entry
    order: Order
    # `is_tried` means that a write was attempted, so the entry may be in the input stream even if
    # Redis never replied.
    is_tried: bool = False
    is_written: bool = False
    # `is_queued` means that the entry was written, and that a Redis replica, if there is one, has
    # confirmed the write.
    is_queued: bool = False
    is_settled: bool = False
    # `answer` has the message's verdict, or the reason why it got none.
    answer: Answer | None = None
    # `record` is the message's record, for a caller that only reads a record or waits for one.
    record: Record | None = None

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
    """Sends messages and polls for their verdicts for all callers, on one background thread.

    Errors are never raised to a caller. The caller gets an `unsure` answer instead, with the
    `degraded` flag set.
    """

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
        # `progress_at` is the monotonic time at which the workers were last seen to make progress,
        # by finishing the oldest unfinished entry of the input stream.
        self.progress_at = 0.0

    def take(self, order: Order) -> bool:
        """Pass a caller's request to the background thread, and return whether it was accepted.

        A request is refused if it has no entries, or if the thread has been stuck in Redis calls
        for longer than `deadline_s`.
        """
        hangs = time.monotonic() - self._busy_since > self._store.settings.deadline_s
        if hangs or not order.tickets:
            return False
        with self._starting:
            for ticket in order.tickets:
                self._incoming.put(ticket)
            self._start()
        return True

    def answers(self, tickets: list[Ticket]) -> list[Answer]:
        """Return an answer for each entry of a request that has finished or timed out.

        Also record which of the messages will be delivered without a verdict.
        """
        answers = [ticket.last_word() for ticket in tickets]
        if not any(answer.degraded for answer in answers):
            self._failed_open.note_verdicts()
            return answers
        # Collect the ids of the messages that may have reached Redis, so that those with no verdict
        # can be marked there as delivered. Two kinds of multipart message are left out, because
        # they are not being delivered. A message with `so_far` set is still missing some parts, and
        # a message with `grows` set has already been blocked.
        queued = {
            t.entry.id for t in tickets if t.is_tried and not (t.entry.so_far or t.entry.grows)
        }
        self._failed_open.note(answers, queued)
        if self._failed_open.has_unwritten:
            with self._starting:
                self._start()
        return answers

    def finish(self) -> None:
        """Try one last time to tell Redis which messages were delivered without a verdict."""
        with suppress(*REDIS_ERRORS, SmsFilterError):
            self._failed_open.write()

    def _start(self) -> None:
        # The waiter thread is restarted if it is dead, because a thread does not survive a fork.
        if not (self._thread and self._thread.is_alive()):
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
        """Wait for new entries from callers, and return their tickets as one batch.

        Return an empty list when it is time to poll for verdicts instead. The pause between polls
        grows for as long as no new entry arrives.
        """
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
        except Exception as error:
            # Every error is caught, because the waiter thread must stay alive for later callers.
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
        # Before giving up on the messages that Redis had no room for, look for their verdicts. A
        # caller may have sent the same message earlier, and then it may have a verdict already.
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
        """Check that a worker is live, and set `progress_at` to now if the workers made progress.

        If no worker is live, every `decide` call that is waiting for a verdict gets an `unsure`
        answer at once, with the `degraded` flag set.
        """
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

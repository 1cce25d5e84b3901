"""Implement the methods that `Client` and `AsyncClient` share.

The methods are coroutines. They wait only inside a few abstract methods, which each client
implements. `AsyncClient` implements those by awaiting in its event loop. `Client` implements them
by blocking, so its coroutines finish without an event loop.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.clients.answers import (
    Answer,
    Sendable,
    as_message,
    entry_or_answer,
    refused,
)
from smsfilter.producer.clients.waiter import Goal, Ticket, VerdictWaiter
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.counts import Count, read_counts
from smsfilter.store.figures.metrics import Metrics, read_metrics
from smsfilter.store.messages.entries import (
    ID_TAKEN,
    NO_VERDICT_FOR_A_REPORT,
    BadEntryError,
    Entry,
    Verdict,
    new_entry,
)
from smsfilter.store.messages.message import FIELDS, LateLabel, Message
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.server.connection import Store

Result = TypeVar("Result")


class NoVerdictError(SmsFilterError, TimeoutError):
    """No verdict came in time. The message is still queued."""


class Calls(ABC):
    """Sends messages and labels to the filter, and reads its verdicts and metrics."""

    def __init__(self, store: Store) -> None:
        self._store, self._sender = store, InputWriter(store)
        self._waiter = VerdictWaiter(self._sender)

    async def close(self) -> None:
        await self._run(self._waiter.finish)
        await self._run(self._store.disconnect)

    async def send(self, /, text: str, **fields: Any) -> str:
        """Queue a message and return its id. Sending the same id and text again is harmless.

        `fields` are those of `Message`, such as `id`, `sender` and `label`.
        """
        if not text:
            raise BadEntryError("no text")
        return (await self.send_many([Message(text, **fields)]))[0]

    async def send_many(self, messages: Iterable[Sendable]) -> list[str]:
        """Queue messages and late labels in order, and return their ids.

        If any item is invalid, nothing is sent.
        """
        entries = [new_entry(as_message(message)) for message in _several(messages)]
        await self._queue(entries)
        return [entry.id for entry in entries]

    async def label(self, /, id: str, label: LateLabel, **fields: Any) -> None:
        """Send a label that says what an earlier message really was.

        `audit=True` says that the message was picked at random for labelling. With `reporter`, the
        label counts as a spam or ham report from that subscriber. With `scope="campaign"`, the
        label is a ruling: it applies to the message's whole variant.
        """
        await self.send_many([Message(id=id, label=label, **fields)])

    async def verdict(self, id: str) -> Verdict | None:
        """Return the message's verdict, if it has one yet."""
        record = await self._record(id)
        return record.published(id) if record else None

    async def wait(self, id: str, timeout: float = 10) -> Verdict:
        """Wait up to `timeout` seconds for a message's verdict."""
        return (await self._wait(id, timeout))[1]

    async def classify(self, /, text: str, *, timeout: float = 10, **fields: Any) -> Verdict:
        """Send a message, as `send` does, and wait for its verdict."""
        if fields.get("reporter") and fields.get("label"):
            raise BadEntryError(f"{NO_VERDICT_FOR_A_REPORT}; call send")
        record, verdict = await self._wait(await self.send(text, **fields), timeout)
        if not record.holds(text):
            raise BadEntryError(f"{verdict.id}: {ID_TAKEN}")
        return verdict

    async def decide(self, /, text: str, *, timeout: float | None = None, **fields: Any) -> Answer:
        """Send a message, and return an answer within `timeout` seconds. This method never raises.

        The default timeout is the `deadline_s` setting. If the filter gives no verdict, the
        answer's `verdict` is `unsure` and its `degraded` flag is true.
        """
        for name in fields.keys() - FIELDS:
            return refused(fields, f"a message has no field {name}")
        return (await self.decide_many([fields | {"text": text}], timeout=timeout))[0]

    async def decide_many(
        self, messages: Iterable[Sendable], *, timeout: float | None = None
    ) -> list[Answer]:
        """Send several messages and return an answer for each, as `decide` does for one.

        An invalid message does not affect the others.
        """
        items = [*map(entry_or_answer, _several(messages))]
        timeout = self._store.settings.deadline_s if timeout is None else timeout
        entries = [item for item in items if isinstance(item, Entry)]
        answers = iter(self._waiter.answers(await self._order("decide", entries, timeout)))
        return [item if isinstance(item, Answer) else next(answers) for item in items]

    async def metrics(self) -> Metrics:
        """Return the metrics. A figure that is undefined is None."""
        return await self._read(read_metrics)

    async def counts(self, hours: int = 24, customer: str | None = None) -> list[Count]:
        """Return the counts of verdicts for each of the last `hours` hours, oldest first."""
        return await self._read(partial(read_counts, hours=hours, customer=customer))

    async def _wait(self, id: str, timeout: float) -> tuple[Record, Verdict]:
        until, asked = time.monotonic() + timeout, [only_an_id(id)]
        while True:
            [ticket] = await self._order("wait", asked, until - time.monotonic())
            # If the background thread that polls for verdicts returned no record, read the
            # message's record from Redis here. That thread hides Redis errors, whereas this read
            # raises them, so the caller learns what went wrong.
            record = ticket.record or await self._record(id)
            if record and (verdict := record.published(id)):
                return record, verdict
            if time.monotonic() >= until:
                raise NoVerdictError(f"no verdict for {id} in {timeout:g} s; is a worker running?")

    async def _read(self, read: Callable[[Store], Result]) -> Result:
        with self._store.plain_errors():
            return await self._run(partial(read, self._store))

    async def _record(self, id: str) -> Record | None:
        return (await self._read(partial(read_records, ids=[id])))[0]

    @abstractmethod
    async def _queue(self, entries: list[Entry]) -> object: ...

    @abstractmethod
    async def _order(self, goal: Goal, entries: Sequence[Entry], timeout: float) -> list[Ticket]:
        """Hand entries to the background thread that talks to Redis, and wait for their results.

        `goal` says what to do with each entry, such as "queue" it or "read" its record. Return a
        `Ticket` for each entry, which says how far it got. The call returns once every entry has a
        result, or after `timeout` seconds.
        """

    @abstractmethod
    async def _run(self, call: Callable[[], Result]) -> Result: ...


def only_an_id(id: str) -> Entry:
    """Return an `Entry` that holds only a message id, for use in reading that message's record."""
    # Encode the id now, so that an id with invalid Unicode raises an error for this caller alone.
    # Otherwise it would break a Redis read that also serves other callers.
    str.encode(id)
    return Entry(id=id)


def _several(messages: Iterable[Sendable]) -> Iterable[Sendable]:
    if isinstance(messages, str):
        raise TypeError("this takes several messages; put one text in a list")
    return messages

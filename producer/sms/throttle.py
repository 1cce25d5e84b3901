"""Limit each customer's messages in flight, so that its burst does not delay other customers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

# The limit for one customer, in short messages. A worker decides that many within 0.1 s.
MAX_IN_FLIGHT = 1000


class _Queue:
    """One customer's messages that are being decided, and the batches that wait their turn."""

    def __init__(self) -> None:
        self.in_flight, self.first_place, self.freed = 0, asyncio.Lock(), asyncio.Event()


class Throttle:
    """Admits each customer's batches in order, while few enough of its messages are in flight."""

    def __init__(self) -> None:
        self._queues: WeakValueDictionary[str | None, _Queue] = WeakValueDictionary()

    @asynccontextmanager
    async def admit(self, customer: str | None, messages: int) -> AsyncIterator[None]:
        queue = self._queues.get(customer) or self._queues.setdefault(customer, _Queue())
        async with queue.first_place:
            while queue.in_flight and queue.in_flight + messages > MAX_IN_FLIGHT:
                queue.freed.clear()
                await queue.freed.wait()
            queue.in_flight += messages
        try:
            yield
        finally:
            queue.in_flight -= messages
            queue.freed.set()

"""Limit how many messages of each customer can be waiting for verdicts at the same time.

This keeps a burst from one customer from delaying the other customers.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

# At most `MAX_IN_FLIGHT` messages of one customer are sent for scoring at a time, where a long
# message counts as several. A worker scores this many messages within 0.1 s.
MAX_IN_FLIGHT = 1000


class _Queue:
    """Counts one customer's messages that await verdicts, and queues its further batches."""

    def __init__(self) -> None:
        self.in_flight, self.first_place, self.freed = 0, asyncio.Lock(), asyncio.Event()


class Throttle:
    """Makes a customer's batch wait while too many of that customer's messages await verdicts.

    Each customer's batches are admitted in the order in which they arrived.
    """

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

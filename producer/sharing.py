"""Let the concurrent calls of an event loop share round trips to Redis."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class SharedCall(Generic[Item, Result]):
    """Runs a blocking function on a thread, for the items of all who have asked meanwhile.

    The function gives one result for each item. If it raises, so does each call that shared it.
    """

    def __init__(self, function: Callable[[list[Item]], Sequence[Result]], most: int) -> None:
        self._function, self._most = function, most
        self._asked: deque[tuple[Sequence[Item], asyncio.Future[list[Result]]]] = deque()
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, items: Sequence[Item]) -> list[Result]:
        future: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        self._asked.append((items, future))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._work_off())
        return await future

    async def _work_off(self) -> None:
        while self._asked:
            items, calls = list[Item](), []
            while self._asked and len(items) < self._most:
                theirs, future = self._asked.popleft()
                if not future.cancelled():
                    items += theirs
                    calls.append((len(theirs), future))
            try:
                results = iter(await asyncio.to_thread(self._function, items))
            except Exception as error:
                for _, future in calls:
                    if not future.cancelled():
                        future.set_exception(error)
                continue
            for count, future in calls:
                own = [*islice(results, count)]
                if not future.cancelled():
                    future.set_result(own)


class Alarm:
    """Lets another thread have calls made in a loop, and wakes the loop once for many of them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self._is_ringing = loop, False
        self._calls: deque[Callable[[], object]] = deque()

    def ring(self, call: Callable[[], object]) -> None:
        self._calls.append(call)
        if not self._is_ringing:
            self._is_ringing = True
            with suppress(RuntimeError):  # The loop has been closed.
                self.loop.call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._is_ringing = False
        while self._calls:
            self._calls.popleft()()

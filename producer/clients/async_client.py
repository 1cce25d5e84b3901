"""The Python client for asyncio."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import wraps
from itertools import dropwhile
from operator import attrgetter
from typing import Any, ParamSpec, Self

from smsfilter.config.settings import Settings, load_settings
from smsfilter.producer.clients.answers import Answer
from smsfilter.producer.clients.calls import Calls, Result, only_an_id
from smsfilter.producer.clients.waiter import Goal, Order, Ticket, VerdictWaiter
from smsfilter.producer.editors.campaigns import CampaignEditor
from smsfilter.producer.editors.customers import CustomerEditor
from smsfilter.producer.editors.policy import PolicyEditor, RuleEditor
from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.records import Record
from smsfilter.store.server.connection import Store

Arguments = ParamSpec("Arguments")
# Entries from concurrent callers normally share one Redis write. A list of more than
# `_MOST_TO_SHARE` entries is written separately, so that it does not delay the other callers.
_MOST_TO_SHARE = 100


class AsyncClient(Calls):
    """Offers the methods of `Client` as coroutines, for asyncio.

    Concurrent calls share round trips to Redis. Use a client in only one event loop at a time.
    """

    def __init__(
        self, redis_url: str | None = None, *, settings: Settings | None = None, **named: Any
    ) -> None:
        store = Store(settings or load_settings(redis_url=redis_url, **named))
        super().__init__(store)
        self.policy, self.rules = _Policy(PolicyEditor(store)), _Rules(RuleEditor(store))
        self.campaigns = _Campaigns(CampaignEditor(store))
        self.customers = _Customers(CustomerEditor(store))
        self._bridge: _Bridge | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _queue(self, entries: list[Entry]) -> None:
        """Add entries to the input stream, sharing one write with concurrent calls if possible.

        A long list of entries does not join the shared write. It is written separately, by
        `InputWriter.send` on a pool thread. If the shared write fails to queue an entry, that entry
        and the ones after it are also written separately.
        """
        backoff = self._sender.backoff()
        if len(entries) <= _MOST_TO_SHARE:
            tickets = await self._order("queue", entries, math.inf)
            entries = [ticket.entry for ticket in dropwhile(attrgetter("is_queued"), tickets)]
        if entries:
            async with self._own_bridge().sending_alone:
                await asyncio.to_thread(self._sender.send, entries, backoff)

    async def _record(self, id: str) -> Record | None:
        [ticket] = await self._order("read", [only_an_id(id)], self._store.settings.deadline_s)
        was_read = ticket.is_settled and not ticket.answer
        return ticket.record if was_read else await super()._record(id)

    async def _order(
        self, goal: Goal, entries: Sequence[Entry], timeout: float, longest_s: float = 0
    ) -> list[Ticket]:
        future: asyncio.Future[list[Ticket]] = asyncio.get_running_loop().create_future()

        def on_closed(tickets: list[Ticket]) -> None:
            if not future.done():
                future.set_result(tickets)

        order = _LoopOrder(goal, entries, self._own_bridge(), on_closed)
        order.start(self._waiter, timeout, longest_s)
        try:
            return await future
        finally:
            order.finish()

    def _own_bridge(self) -> "_Bridge":
        loop = asyncio.get_running_loop()
        if not (self._bridge and self._bridge.loop is loop):
            self._bridge = _Bridge(loop)
        return self._bridge

    async def _run(self, call: Callable[[], Result]) -> Result:
        return await asyncio.to_thread(call)


class GatewayClient(AsyncClient):
    """Extends `AsyncClient` with the methods that the SMPP proxy and the HTTP API need."""

    async def decide_patiently(self, entries: Sequence[Entry], longest_s: float) -> list[Answer]:
        """Send validated entries and return their answers, waiting longer if the workers are busy.

        The call gives up once the workers have made no progress for `deadline_s` seconds (a
        setting), or after `longest_s` seconds in all. An entry that has no verdict by then is
        answered `unsure`, with the `degraded` flag set.
        """
        deadline_s = min(self._store.settings.deadline_s, longest_s)
        return self._waiter.answers(await self._order("decide", entries, deadline_s, longest_s))

    def decide_then(
        self, entries: Sequence[Entry], on_answers: Callable[[list[Answer]], object]
    ) -> None:
        """Send validated entries, and call `on_answers` with their answers later.

        This works like `decide_many`, but returns at once and needs no asyncio task.
        """
        waiter = self._waiter
        order = _LoopOrder(
            "decide", entries, self._own_bridge(), lambda done: on_answers(waiter.answers(done))
        )
        order.start(waiter, self._store.settings.deadline_s)


class _LoopOrder(Order):
    """Holds one asyncio caller's request to the `VerdictWaiter` thread.

    `on_closed` is called in the event loop when every entry of the request has a result, or when
    the request times out.
    """

    def __init__(
        self,
        goal: Goal,
        entries: Sequence[Entry],
        bridge: "_Bridge",
        on_closed: Callable[[list[Ticket]], object],
    ) -> None:
        super().__init__(goal, entries)
        self._bridge, self._on_closed = bridge, on_closed

    def start(self, waiter: VerdictWaiter, timeout: float, longest_s: float = 0) -> None:
        """Hand this request to the `VerdictWaiter`, and start a timer of `timeout` seconds.

        When the timer runs out, the request is closed with the results that it has so far. If
        `longest_s` is given, the timer restarts whenever the workers make progress, but never runs
        beyond `longest_s` seconds from this call.
        """
        last_at, pause_s = time.monotonic() + longest_s, timeout
        if not waiter.take(self):
            last_at = pause_s = 0
        self._timer = self._bridge.loop.call_later(pause_s, self._check, waiter, timeout, last_at)

    def wake(self) -> None:
        self._bridge.ring(self.finish)

    def finish(self) -> None:
        if not self.is_closed:
            self._timer.cancel()
            self._on_closed(self.close())

    def _check(self, waiter: VerdictWaiter, timeout: float, last_at: float) -> None:
        left_s = min(waiter.progress_at + timeout, last_at) - time.monotonic()
        if left_s > 0:
            self._timer = self._bridge.loop.call_later(
                left_s, self._check, waiter, timeout, last_at
            )
        else:
            self.finish()


class _Bridge:
    """Passes callbacks from a client's threads to one event loop.

    Callbacks that arrive together wake the loop only once.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self._is_ringing = loop, False
        # The lock `sending_alone` lets a client run only one write to Redis at a time on asyncio's
        # thread pool. Such a write blocks while the input stream is full, so without the lock,
        # blocked writes could use up all of the pool's threads.
        self.sending_alone = asyncio.Lock()
        self._calls: deque[Callable[[], object]] = deque()

    def ring(self, call: Callable[[], object]) -> None:
        self._calls.append(call)
        if not self._is_ringing:
            self._is_ringing = True
            with suppress(RuntimeError):
                # Ignoring `RuntimeError` is safe here: it means that the event loop has been
                # closed.
                self.loop.call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._is_ringing = False
        while self._calls:
            self._calls.popleft()()


def _on_a_thread(
    method: Callable[Arguments, Result],
) -> Callable[Arguments, Coroutine[Any, Any, Result]]:
    @wraps(method)
    async def call(*given: Arguments.args, **named: Arguments.kwargs) -> Result:
        return await asyncio.to_thread(method, *given, **named)

    return call


class _Policy:
    def __init__(self, editor: PolicyEditor) -> None:
        self.show, self.history = _on_a_thread(editor.show), _on_a_thread(editor.history)
        self.set, self.unset = _on_a_thread(editor.set), _on_a_thread(editor.unset)
        self.preview, self.proposed = _on_a_thread(editor.preview), _on_a_thread(editor.proposed)
        self.proposed_unset = _on_a_thread(editor.proposed_unset)


class _Rules:
    def __init__(self, editor: RuleEditor) -> None:
        self.add, self.add_many = _on_a_thread(editor.add), _on_a_thread(editor.add_many)
        self.list, self.remove = _on_a_thread(editor.list), _on_a_thread(editor.remove)
        self.show, self.restore = _on_a_thread(editor.show), _on_a_thread(editor.restore)
        self.check, self.add_checked = _on_a_thread(editor.check), _on_a_thread(editor.add_checked)
        self.preview, self.proposed = _on_a_thread(editor.preview), _on_a_thread(editor.proposed)


class _Customers:
    def __init__(self, editor: CustomerEditor) -> None:
        self.list, self.page = _on_a_thread(editor.list), _on_a_thread(editor.page)
        self.show, self.dismiss = _on_a_thread(editor.show), _on_a_thread(editor.dismiss)
        self.needing_attention = _on_a_thread(editor.needing_attention)


class _Campaigns:
    def __init__(self, editor: CampaignEditor) -> None:
        self.list, self.show = _on_a_thread(editor.list), _on_a_thread(editor.show)
        self.label, self.preview_for = _on_a_thread(editor.label), _on_a_thread(editor.preview_for)

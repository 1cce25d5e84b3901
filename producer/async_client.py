"""The Python client for asyncio."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from typing import Any, ParamSpec, Self

from smsfilter.config.settings import Settings, load_settings
from smsfilter.producer.answers import Answer
from smsfilter.producer.calls import Calls, Result
from smsfilter.producer.campaigns import CampaignEditor
from smsfilter.producer.customers import CustomerEditor
from smsfilter.producer.policy import PolicyEditor, RuleEditor
from smsfilter.producer.sharing import Alarm, SharedCall
from smsfilter.producer.waiter import Order
from smsfilter.store.connection import Store
from smsfilter.store.entries import Entry
from smsfilter.store.records import Record

Arguments = ParamSpec("Arguments")


class AsyncClient(Calls):
    """`Client` for asyncio: the same methods, to await. Concurrent calls share round trips.

    Use it in one event loop at a time.
    """

    def __init__(
        self, redis_url: str | None = None, *, settings: Settings | None = None, **named: Any
    ) -> None:
        store = Store(settings or load_settings(redis_url=redis_url, **named))
        super().__init__(store)
        self._writes = SharedCall(self._queue_now, store.settings.batch_size)
        self._reads = SharedCall(self._records_now, store.settings.batch_size)
        self.policy, self.rules = _Policy(PolicyEditor(store)), _Rules(RuleEditor(store))
        self.campaigns = _Campaigns(CampaignEditor(store))
        self.customers = _Customers(CustomerEditor(store))
        self._alarm: Alarm | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _queue(self, entries: list[Entry]) -> object:
        return await self._writes(entries)

    async def _record(self, id: str) -> Record | None:
        str.encode(id)  # An id that cannot be sent must not fail the calls that share its trip.
        return (await self._reads([id]))[0]

    async def _answers(
        self, items: Sequence[Entry | Answer], timeout: float, longest_s: float = 0
    ) -> list[Answer]:
        loop = asyncio.get_running_loop()
        if not (self._alarm and self._alarm.loop is loop):
            self._alarm = Alarm(loop)
        alarm, answered, last_at = self._alarm, loop.create_future(), time.monotonic() + longest_s

        timer: asyncio.TimerHandle

        def stop_waiting() -> None:
            if not answered.done():
                answered.set_result(None)

        def stop_unless_workers_get_on() -> None:
            nonlocal timer
            left_s = min(self._waiter.progress_at + timeout, last_at) - time.monotonic()
            timer = loop.call_later(
                left_s, stop_unless_workers_get_on if left_s > 0 else stop_waiting
            )

        order = Order(items, lambda: alarm.ring(stop_waiting))
        if self._waiter.take(order):
            timer = loop.call_later(timeout, stop_unless_workers_get_on)
            try:
                await answered
            finally:
                timer.cancel()
                order.is_closed = True
        return self._waiter.close(order)

    async def _run(self, call: Callable[[], Result]) -> Result:
        return await asyncio.to_thread(call)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class GatewayClient(AsyncClient):
    """The client of the SMPP proxy and `/v1/sms`, which would rather wait than fail open."""

    async def decide_patiently(self, entries: Sequence[Entry], longest_s: float) -> list[Answer]:
        """Decide checked entries, and wait for busy workers for up to `longest_s` seconds.

        The answers are degraded only once the workers have made no progress for `deadline_s`.
        """
        deadline_s = min(self._store.settings.deadline_s, longest_s)
        return await self._answers(entries, deadline_s, longest_s)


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


class _Rules:
    def __init__(self, editor: RuleEditor) -> None:
        self.add, self.add_many = _on_a_thread(editor.add), _on_a_thread(editor.add_many)
        self.list, self.remove = _on_a_thread(editor.list), _on_a_thread(editor.remove)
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

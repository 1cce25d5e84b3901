"""The synchronous Python client, whose methods block until they are done."""

from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from threading import TIMEOUT_MAX, Event
from typing import Any, Concatenate, ParamSpec, Self

from smsfilter.config.settings import Settings, load_settings
from smsfilter.producer.clients.calls import Calls, Result
from smsfilter.producer.clients.waiter import Goal, Order, Ticket
from smsfilter.producer.editors.campaigns import CampaignEditor
from smsfilter.producer.editors.customers import CustomerEditor
from smsfilter.producer.editors.policy import PolicyEditor, RuleEditor
from smsfilter.store.messages.entries import Entry
from smsfilter.store.server.connection import Store

Arguments = ParamSpec("Arguments")


class _ThreadOrder(Order):
    def __init__(self, goal: Goal, entries: Sequence[Entry]) -> None:
        super().__init__(goal, entries)
        self.settled = Event()

    def wake(self) -> None:
        self.settled.set()


class _BlockingCalls(Calls):
    async def _queue(self, entries: list[Entry]) -> object:
        return self._sender.send(entries)

    async def _order(self, goal: Goal, entries: Sequence[Entry], timeout: float) -> list[Ticket]:
        order = _ThreadOrder(goal, entries)
        if self._waiter.take(order):
            order.settled.wait(min(timeout, TIMEOUT_MAX))
        return order.close()

    async def _run(self, call: Callable[[], Result]) -> Result:
        return call()


def _blocking(
    method: Callable[Concatenate[Calls, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    """Turn a coroutine method of `Calls` into a blocking method of `Client`.

    The coroutine never suspends, so one call of its `send(None)` runs it to the end.
    """

    @wraps(method)
    def call(self: "Client", /, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            method(self._calls, *given, **named).send(None)
        except StopIteration as end:
            result: Result = end.value
        return result

    return call


class Client:
    """Sends messages and labels to the filter, and reads its verdicts and metrics.

    Any setting can be passed as a keyword argument. The other settings come from SMSFILTER_*
    environment variables and the TOML file. One client can be shared between threads.
    """

    def __init__(
        self, redis_url: str | None = None, *, settings: Settings | None = None, **named: Any
    ) -> None:
        store = Store(settings or load_settings(redis_url=redis_url, **named))
        self._calls = _BlockingCalls(store)
        self.policy, self.rules = PolicyEditor(store), RuleEditor(store)
        self.campaigns, self.customers = CampaignEditor(store), CustomerEditor(store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _blocking(Calls.close)
    send = _blocking(Calls.send)
    send_many = _blocking(Calls.send_many)
    label = _blocking(Calls.label)
    verdict = _blocking(Calls.verdict)
    wait = _blocking(Calls.wait)
    classify = _blocking(Calls.classify)
    decide = _blocking(Calls.decide)
    decide_many = _blocking(Calls.decide_many)
    metrics = _blocking(Calls.metrics)
    counts = _blocking(Calls.counts)

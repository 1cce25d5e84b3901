"""Export the filter's metrics in Prometheus's format."""

import time
from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import structs
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.clients.answers import FAULTS, Answer
from smsfilter.producer.editors.customers import CustomerEditor, ShownCustomer
from smsfilter.store.figures.counts import Count, read_totals
from smsfilter.store.figures.metrics import Group, read_metrics
from smsfilter.store.figures.totals import TOTALS
from smsfilter.store.server.connection import Store
from smsfilter.store.server.memory import Cause, OutOfMemory

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)
_MAX_GROUPS, _MAX_CUSTOMERS = 50, 100


class Exporter(Collector):
    """Collects metrics for Prometheus: those stored in Redis, and this process's own counts."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.registry = registry = CollectorRegistry(auto_describe=False)
        registry.register(self)
        self._time_to_verdict = Histogram(
            "smsfilter_time_to_verdict_seconds",
            "From a request to its answer, on this server.",
            buckets=_BUCKETS,
            registry=registry,
        )
        self._degraded = Counter(
            "smsfilter_degraded", "Messages answered without a verdict.", registry=registry
        )

    def note(self, answers: Sequence[Answer], started_at: float) -> None:
        """Record how long a request took, and how many answers had no verdict due to a fault.

        `started_at` is the `time.monotonic()` at which the request began.
        """
        self._time_to_verdict.observe(time.monotonic() - started_at)
        if faults := sum(answer.reason in FAULTS for answer in answers):
            self._degraded.inc(faults)

    def render(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        try:
            with self._store.plain_errors():
                figures = structs.asdict(read_metrics(self._store))
                counts = read_totals(self._store)
                noticed = CustomerEditor(self._store).needing_attention(_MAX_CUSTOMERS)
        except SmsFilterError:
            figures, counts, noticed = {}, [], []
        yield GaugeMetricFamily("smsfilter_redis_up", "Whether Redis answered.", bool(figures))
        yield from _by_group(figures.pop("groups", ()))
        if figures:
            yield _out_of_memory(figures.pop("out_of_memory", None))
        yield _verdicts(counts)
        yield _customer_notices(noticed)
        for name, value in figures.items():
            if value is not None and name != "updated_at":
                family = CounterMetricFamily if name in TOTALS else GaugeMetricFamily
                unit_name = name.removesuffix("_s") + "_seconds" if name.endswith("_s") else name
                yield family(
                    f"smsfilter_{unit_name}", f"The field {name} of the metrics hash.", value
                )


def _out_of_memory(why: OutOfMemory | None) -> Metric:
    family = GaugeMetricFamily(
        "smsfilter_out_of_memory", "1 while Redis is full, by what has filled it.", labels=["cause"]
    )
    for cause in get_args(Cause):
        family.add_metric([cause], why is not None and why.cause == cause)
    return family


def _verdicts(counts: Sequence[Count]) -> Metric:
    family = CounterMetricFamily(
        "smsfilter_verdicts",
        "Verdicts since the last reset.",
        labels=["verdict", "reason", "customer"],
    )
    for count in counts:
        family.add_metric([count.verdict, count.reason or "", count.customer or ""], count.messages)
    return family


def _customer_notices(customers: Sequence[ShownCustomer]) -> Metric:
    family = GaugeMetricFamily(
        "smsfilter_customer_notice",
        "1 while a customer needs attention.",
        labels=["customer", "sign"],
    )
    for customer in customers:
        for sign in sorted({notice.kind for notice in customer.open_notices}):
            family.add_metric([customer.name, sign], 1)
    return family


def _by_group(groups: Sequence[Group]) -> Iterator[Metric]:
    for name, field, about in (
        ("unread", "unread", "Entries that a consumer group has yet to read or acknowledge."),
        ("unread_age_seconds", "age_s", "The age of the oldest of those."),
        ("stalled", "is_stalled", "Whether it is so far behind that someone should look."),
    ):
        family = GaugeMetricFamily(f"smsfilter_group_{name}", about, labels=["stream", "group"])
        for group in groups[:_MAX_GROUPS]:
            family.add_metric([group.stream, group.name], getattr(group, field))
        yield family

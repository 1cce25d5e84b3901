"""The metrics hash and its history, read back with their types."""

from typing import Any

from msgspec import Struct, convert, json, structs

from smsfilter.store.connection import Store
from smsfilter.store.entries import WARM_UP_LESSONS
from smsfilter.store.keys import SILENT_MS
from smsfilter.store.log import decoded

# Below this share of labelled messages, the window describes what people reported, not the traffic.
LOW_COVERAGE = 0.5


class Metrics(Struct, frozen=True):
    """The fields of `{sms}:metrics`. A figure that is undefined is None."""

    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    auc: float | None = None
    accuracy: float | None = None
    false_positive_rate: float | None = None
    tp: int = 0
    fp: int = 0
    tn: int = 0
    fn: int = 0
    unsure: int = 0
    window: int = 0

    audit_precision: float | None = None
    audit_recall: float | None = None
    audit_f1: float | None = None
    audit_auc: float | None = None
    audit_window: int = 0

    scored: int = 0
    learned: int = 0
    duplicates: int = 0
    dead: int = 0
    drifts: int = 0
    lost: int = 0

    ready: int = 0
    spam_lessons: int = 0
    ham_lessons: int = 0
    backlog: int = 0
    backlog_age_s: float = 0
    early_labels: int = 0
    workers: int = 0
    throughput: float = 0
    label_coverage: float | None = None
    label_horizon_s: int | None = None
    spam_threshold: float | None = None
    unsure_threshold: float | None = None
    updated_at: int | None = None

    @property
    def coverage_is_low(self) -> bool:
        return self.label_coverage is not None and self.label_coverage < LOW_COVERAGE


_ZEROS = [field.name for field in structs.fields(Metrics) if field.default == 0]


def read_metrics(store: Store) -> Metrics:
    flat = store.run("metrics", zeros=_ZEROS)
    names = (name.decode() for name in flat[::2])
    values = (value.decode() if isinstance(value, bytes) else value for value in flat[1::2])
    return convert(dict(zip(names, values, strict=True)), Metrics, strict=False)


def read_history(store: Store, count: int) -> list[Metrics]:
    """The newest points, oldest first."""
    points = store.redis.xrevrange(store.keys.history, count=count) or []
    return [convert(decoded(fields), Metrics, strict=False) for _, fields in reversed(points)]


def read_spread(store: Store) -> dict[str, list[tuple[int, int, int]]]:
    """For "window" and "audit": each thousandth of the score, with its ham and its spam."""
    stored = store.redis.get(store.keys.scores) or '{"window": [], "audit": []}'
    return json.decode(stored, type=dict[str, list[tuple[int, int, int]]])


def live_workers(store: Store) -> list[str]:
    """Their names, each of which starts with its host's."""
    seconds, _ = store.redis.time()
    names: Any = store.redis.zrangebyscore(store.keys.workers, 1000 * seconds - SILENT_MS, "+inf")
    return [name.decode() for name in names]


def warm_up_progress(spam: int, ham: int) -> str:
    """
    >>> warm_up_progress(8, 22)
    '8/20 spam, 22/20 ham'
    """
    return f"{spam}/{WARM_UP_LESSONS} spam, {ham}/{WARM_UP_LESSONS} ham"

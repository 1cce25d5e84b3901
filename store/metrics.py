"""The metrics hash and its history, read back with their types."""

from msgspec import convert, json, structs

from smsfilter.store.connection import Store, decoded
from smsfilter.store.entries import WARM_UP_LESSONS
from smsfilter.store.scripts import script
from smsfilter.store.totals import Totals

# Below this share of labelled messages, the window describes what people reported, not the traffic.
LOW_COVERAGE = 0.5


class Metrics(Totals, frozen=True):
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
    flat = refresh_metrics(store, zeros=_ZEROS)
    return convert(dict(zip(flat[::2], flat[1::2], strict=True)), Metrics, strict=False)


@script
def refresh_metrics(store: Store, *, zeros: list[str]) -> list[str | int]:
    """Bring the backlog and the live workers up to date. Return the hash: name, value, ..."""


def read_history(store: Store, count: int) -> list[Metrics]:
    """The newest points, oldest first."""
    points = store.redis.xrevrange(store.keys.history, count=count) or []
    return [convert(decoded(fields), Metrics, strict=False) for _, fields in reversed(points)]


def read_spread(store: Store) -> dict[str, list[tuple[int, int, int]]]:
    """For "window" and "audit": each thousandth of the score, with its ham and its spam."""
    stored = store.redis.get(store.keys.scores) or '{"window": [], "audit": []}'
    return json.decode(stored, type=dict[str, list[tuple[int, int, int]]])


def warm_up_progress(spam: int, ham: int) -> str:
    """
    >>> warm_up_progress(8, 22)
    '8/20 spam, 22/20 ham'
    """
    return f"{spam}/{WARM_UP_LESSONS} spam, {ham}/{WARM_UP_LESSONS} ham"

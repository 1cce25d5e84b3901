"""Read the `{sms}:metrics` hash and its history from Redis, as typed `Metrics` objects."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import convert, json, structs
from redis.exceptions import ResponseError

from smsfilter.store.figures.totals import Totals
from smsfilter.store.keys import SILENT_MS
from smsfilter.store.messages.entries import WARM_UP_LESSONS
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store, decoded
from smsfilter.store.server.memory import OutOfMemory, check_room, read_memory

# If a smaller share of messages than this is labelled, the rolling figures describe only the
# messages that people chose to label, and not the traffic as a whole.
LOW_COVERAGE = 0.5
# If a precision or a recall is based on fewer messages than this, only its raw counts are shown.
FEWEST_TO_SHOW = 30
# A consumer group counts as stalled if its oldest unread or unacknowledged entry is `STALLED_S`
# seconds old, or if the number of such entries reaches `STALLED_SHARE` of `max_backlog`.
STALLED_S, STALLED_SHARE = 60, 0.1
_NAMED = 3

# A `Bin` is one bar of a histogram of scores: the score in thousandths, the ham count and the spam
# count. Counts of audits (labels of randomly drawn messages) are weighted, so may be floats.
Bin = tuple[int, int | float, int | float]

_SUSPICIOUS = (
    "Campaigns that look like abuse and have no ruling: {:,}. Each is a new flood from many "
    "numbers, or a trusted template with a new target. "
    "See `smsfilter campaigns list`, or answer in `smsfilter review`."
)
_OWN_MODE = " For a customer with its own mode, add `--customer NAME`."
_SHADOW = (
    "Shadow mode: nothing is blocked{}, and the figures count what would have been. "
    "To block, run `smsfilter policy set mode block`, or `mode rules` for only your own rules."
) + _OWN_MODE
_RULES_ONLY = (
    "Rules mode: only rules and rulings block{}. Any other spam is delivered, and the figures "
    "count it as blocked. To block it, run `smsfilter policy set mode block`."
) + _OWN_MODE
HOLDING = (
    "Holding back: this traffic is unfamiliar, unlike what the model was taught, so its high "
    "scores may be wrong. Such messages are `unsure`, and are delivered. Label some of this "
    "traffic, spam and ham, with `smsfilter review` or `smsfilter produce`. Once review is done, "
    "no more is needed: the hold ends by itself, when the spam that comes is familiar again."
)
_SHORTENED = (
    "Retention is shortened to fit Redis's memory: records now go back {}. An older message "
    "cannot be found or labelled, and is scored again if it is sent again. To keep more, raise "
    "maxmemory."
)


@dataclass(frozen=True)
class Group:
    """Describes a Redis consumer group that has entries left to read or acknowledge.

    The workers' own group is never reported in this way.
    """

    name: str
    stream: str
    unread: int
    # `age_s` is the age, in seconds, of the group's oldest unread or unacknowledged entry.
    age_s: float
    is_stalled: bool

    def describe(self) -> str:
        behind = (
            f"{self.unread:,} entries behind on {self.stream}, the oldest for {self.age_s:,.0f} s"
        )
        if not self.is_stalled:
            return f"Consumer group {self.name} is {behind}."
        return (
            f"Consumer group {self.name} is {behind}. At max_backlog it stops all producers: "
            "start its consumer, or remove it with XGROUP DESTROY."
        )


class Metrics(Totals, frozen=True):
    """Holds the fields of the `{sms}:metrics` hash. A figure that cannot be computed is None."""

    precision: float | None = None
    precision_low: float | None = None
    precision_high: float | None = None
    recall: float | None = None
    recall_low: float | None = None
    recall_high: float | None = None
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
    audit_precision_low: float | None = None
    audit_precision_high: float | None = None
    audit_recall: float | None = None
    audit_recall_low: float | None = None
    audit_recall_high: float | None = None
    audit_f1: float | None = None
    audit_auc: float | None = None
    audit_false_positive_rate: float | None = None
    audit_tp: int = 0
    audit_fp: int = 0
    audit_tn: int = 0
    audit_fn: int = 0
    audit_window: int = 0

    ready: int = 0
    spam_lessons: int = 0
    ham_lessons: int = 0
    backlog: int = 0
    backlog_age_s: float = 0
    unread: int = 0
    unread_age_s: float = 0
    early_labels: int = 0
    workers: int = 0
    throughput: float = 0
    label_coverage: float | None = None
    label_horizon_s: int | None = None
    # `spam_threshold` is the threshold that is actually applied. The filter may raise it above the
    # policy's value, to limit how much ham is blocked.
    spam_threshold: float | None = None
    # `base_spam_threshold` is the policy's spam threshold, before the filter raises it.
    base_spam_threshold: float | None = None
    unsure_threshold: float | None = None
    max_blocked_ham: float | None = None
    shadow: int = 0
    rules_only: int = 0
    holding: int = 0
    suspicious_campaigns: int = 0
    customers_needing_attention: int = 0
    memory_used_bytes: int | None = None
    memory_max_bytes: int | None = None
    memory_full: int = 0
    retention_shortened: int = 0
    updated_at: int | None = None

    # `groups` lists the consumer groups that are behind, the furthest behind first. It is read from
    # `{sms}:metrics:groups`.
    groups: tuple[Group, ...] = ()
    # `out_of_memory` explains why Redis is full. It is read from `{sms}:memory`, and is None unless
    # `memory_full` is 1.
    out_of_memory: OutOfMemory | None = None

    @property
    def coverage_is_low(self) -> bool:
        return self.label_coverage is not None and self.label_coverage < LOW_COVERAGE

    @property
    def retention_notice(self) -> str | None:
        """Return a warning that says how far back records go, if low memory has cut retention."""
        if not self.retention_shortened:
            return None
        return _SHORTENED.format(_shown_span(self.label_horizon_s or 0))

    def notices(self, except_for: str = "") -> list[str]:
        """Return the warnings to show an operator beside the metrics.

        They say what needs attention, and why messages with high scores may not be blocked, such as
        shadow mode or a hold.

        `except_for` names any customers whose own mode blocks more than the namespace's mode. With
        "customer acme", the warning reads "nothing is blocked, except for customer acme".
        """
        but = f", except for {except_for}" if except_for else ""
        found = [_SUSPICIOUS.format(self.suspicious_campaigns)] * bool(self.suspicious_campaigns)
        found += [_SHADOW.format(but)] * self.shadow + [_RULES_ONLY.format(but)] * self.rules_only
        found += [HOLDING] * self.holding
        found += filter(None, [self.retention_notice])
        in_force, base = self.spam_threshold or 0, self.base_spam_threshold
        if base is not None and in_force > base:
            found.append(
                f"The spam threshold in force is {shown_threshold(in_force)}, not {base:g}, to "
                f"block at most {100 * (self.max_blocked_ham or 0):g}% of recent ham (the policy's "
                "max_blocked_ham). It falls as the model learns, and if you correct any spam that "
                "was labelled ham."
            )
        return found


_ZEROS = [field.name for field in structs.fields(Metrics) if field.default == 0]


def read_metrics(store: Store) -> Metrics:
    """Read the current metrics from Redis.

    Some figures, such as the backlog, change even when no worker runs. These are recomputed first,
    if the Redis user has permission to do so.
    """
    try:
        check_room(store)
        refresh_metrics(store, zeros=_ZEROS)
        is_fresh = True
    except ResponseError:
        is_fresh = False
    figures, groups = map(store.redis.hgetall, (store.keys.metrics, store.keys.groups))
    metrics = convert(decoded(figures), Metrics, strict=False)
    if not is_fresh and 1000 * time.time() - (metrics.updated_at or 0) > SILENT_MS:
        metrics = structs.replace(metrics, workers=0, throughput=0)
    if not (is_fresh or metrics.workers):
        waiting: Any = store.redis.xlen(store.keys.input)
        metrics = structs.replace(metrics, backlog=waiting)
    found = (_group(store, *pair) for pair in decoded(groups).items())
    behind = tuple(sorted(found, key=lambda group: -group.unread))
    parts = read_memory(store).parts if metrics.memory_full else None
    why = OutOfMemory.of(parts, [group.name for group in behind]) if parts else None
    return structs.replace(metrics, groups=behind, out_of_memory=why)


def _group(store: Store, field: str, value: str) -> Group:
    (stream, name), (unread, age_s) = field.split(" ", 1), map(float, value.split())
    is_stalled = age_s >= STALLED_S or unread >= STALLED_SHARE * store.settings.max_backlog
    return Group(name, stream, int(unread), age_s, is_stalled)


@script
def refresh_metrics(store: Store, *, zeros: list[str]) -> None:
    """Recompute the metrics that change even when no worker runs, and store them in Redis.

    They are the backlog, the lag of other consumer groups, the live workers and the memory use.
    """


def read_history(store: Store, count: int) -> list[Metrics]:
    """Return the newest `count` points of the metrics history, oldest first."""
    points = store.redis.xrevrange(store.keys.history, count=count) or []
    return [convert(decoded(fields), Metrics, strict=False) for _, fields in reversed(points)]


def sample_history(store: Store, span_ms: int, steps: int) -> list[Metrics | None]:
    """Divide the last `span_ms` into `steps` intervals, and return the metrics for each.

    Each item is the last point of the metrics history in its interval, or None if there is none.
    """
    seconds, _ = store.redis.time()
    step_ms = span_ms // steps
    last = 1000 * seconds // step_ms
    with store.redis.pipeline(transaction=False) as pipeline:
        for step in range(last - steps + 1, last + 1):
            pipeline.xrevrange(store.keys.history, (step + 1) * step_ms - 1, step * step_ms, 1)
        found = pipeline.execute()
    return [convert(decoded(one[0][1]), Metrics, strict=False) if one else None for one in found]


def oldest_point(store: Store, span_ms: int) -> Metrics | None:
    """Return the oldest point of the metrics history in the last `span_ms`, or None."""
    seconds, _ = store.redis.time()
    found: Any = store.redis.xrange(store.keys.history, 1000 * seconds - span_ms, count=1)
    return convert(decoded(found[0][1]), Metrics, strict=False) if found else None


def read_spread(store: Store) -> dict[str, list[Bin]]:
    """Return two histograms that count the labelled ham and spam messages at each score.

    The histogram under "window" covers the messages that the rolling figures are computed from. The
    one under "audit" covers the messages that were drawn at random to be labelled.
    """
    stored = store.redis.get(store.keys.scores) or '{"window": [], "audit": []}'
    return json.decode(stored, type=dict[str, list[Bin]])


def some_customers(names: Sequence[str]) -> str:
    """Return a phrase that names up to three customers and counts the rest, or "" for none.

    >>> some_customers(["acme"]), some_customers([*"abcde"])
    ('customer acme', 'customers a, b, c and 2 more')
    """
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return f"customer{'s' * (len(names) > 1)} {', '.join(names[:_NAMED])}{more}" * bool(names)


def shown_threshold(threshold: float) -> str:
    """Format a threshold with enough decimal places that a value just below 1 is not shown as 1.

    >>> shown_threshold(0.9), shown_threshold(0.953217), shown_threshold(0.99998713)
    ('0.9', '0.9532', '0.999987')
    """
    nines = -math.floor(math.log10(1 - threshold)) if threshold < 1 else 0
    return str(round(threshold, max(4, nines + 1)))


def _shown_span(seconds: int) -> str:
    """Format a duration in the largest unit that fits into it at least twice.

    >>> _shown_span(100), _shown_span(7200), _shown_span(300_000)
    ('100 s', '2 hours', '3 days')
    """
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"


def warm_up_progress(spam: int, ham: int) -> str:
    """Format the numbers of spam and ham lessons learned, out of those needed to start blocking.

    >>> warm_up_progress(8, 22)
    '8/20 spam, 22/20 ham'
    """
    return f"{spam}/{WARM_UP_LESSONS} spam, {ham}/{WARM_UP_LESSONS} ham"

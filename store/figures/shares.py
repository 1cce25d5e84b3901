"""Compute precision, recall and other shares of messages, with 95% confidence intervals.

The shares can also be estimated from audits: random samples in which blocked messages are
over-represented.
"""

import math
from typing import NamedTuple

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.


class Estimate(NamedTuple):
    """Holds a share of messages, with the bounds of its 95% confidence interval.

    All three fields are None if there are no messages to compute the share from.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Confusion(NamedTuple):
    """Counts labelled messages by their label and by whether they were blocked."""

    tp: int  # True positives are spam that was blocked.
    fp: int  # False positives are ham that was blocked.
    fn: int  # False negatives are spam that was delivered.
    tn: int  # True negatives are ham that was delivered.


class Quality(NamedTuple):
    """Holds three measures of how well the verdicts agree with the labels."""

    precision: Estimate
    recall: Estimate
    false_positive_rate: Estimate


def estimate(part: int, whole: int, *, is_corrected: bool = False) -> Estimate:
    """Return the share `part / whole`, with its 95% Wilson confidence interval.

    With `is_corrected`, the continuity correction is applied, which widens the interval. Without
    the correction, the interval misses the true share more than 5% of the time when there are only
    a few dozen messages and the share is near 1.

    >>> [round(figure, 3) for figure in (*estimate(5, 5), *estimate(5, 10))]
    [1.0, 0.566, 1.0, 0.5, 0.237, 0.763]
    >>> [round(figure, 3) for figure in estimate(5, 10, is_corrected=True)]
    [0.5, 0.201, 0.799]
    """

    def end(way: int) -> float:
        count = min(whole, max(0, part + way * is_corrected / 2))
        spread = _Z * math.sqrt(count * (whole - count) / whole + _Z**2 / 4)
        return round((count + _Z**2 / 2 + way * spread) / (whole + _Z**2), 9) + 0.0

    return Estimate(part / whole, end(-1), end(1)) if whole else Estimate()


def quality_of(counts: Confusion, blocked_share: float | None = None) -> Quality:
    """Return the precision, the recall and the share of ham that was blocked.

    If `counts` come from audits, which sample blocked and delivered messages separately, pass
    `blocked_share`: the share of all traffic that was blocked. Each of the two samples is then
    weighted by the share of the traffic that it stands for.

    >>> audits = Confusion(tp=30, fp=0, fn=1, tn=19)
    >>> round(quality_of(audits).recall.value, 2), round(quality_of(audits, 0.1).recall.value, 2)
    (0.97, 0.69)
    """
    tp, fp, fn, tn = counts
    precision = estimate(tp, tp + fp)
    if blocked_share is None:
        return Quality(precision, estimate(tp, tp + fn), estimate(fp, fp + tn))
    spam = _blocked_part(precision, estimate(fn, fn + tn), blocked_share)
    ham = _blocked_part(estimate(fp, tp + fp), estimate(tn, fn + tn), blocked_share)
    return Quality(estimate(tp, tp + fp, is_corrected=True), spam, ham)


def weights_of(counts: Confusion, blocked_share: float | None) -> tuple[float, float]:
    """Return the weights of an audited message that was delivered, and of one that was blocked.

    Audits sample blocked and delivered messages at different rates. The weights restore the
    proportions that the two have in the real traffic.
    """
    blocked, delivered = counts.tp + counts.fp, counts.fn + counts.tn
    if not (blocked_share and blocked and delivered) or blocked_share == 1:
        return 1, 1
    total = blocked + delivered
    return (1 - blocked_share) * total / delivered, blocked_share * total / blocked


def _blocked_part(in_blocked: Estimate, in_delivered: Estimate, blocked_share: float) -> Estimate:
    """Estimate the share of all spam, or of all ham, that is blocked.

    To estimate it for spam, pass the share of blocked messages that are spam as `in_blocked`, and
    the share of delivered messages that are spam as `in_delivered`. For ham, pass the shares that
    are ham. The result's confidence interval is wider than strictly needed, because each of its
    bounds assumes the worst case for both inputs at once.
    """

    def part(of_blocked: float | None, of_delivered: float | None) -> float | None:
        if (of_blocked is None and blocked_share > 0) or (
            of_delivered is None and blocked_share < 1
        ):
            return None
        blocked = blocked_share * (of_blocked or 0)
        whole = blocked + (1 - blocked_share) * (of_delivered or 0)
        return blocked / whole if whole else None

    if (value := part(in_blocked.value, in_delivered.value)) is None:
        return Estimate()
    low, high = part(in_blocked.low, in_delivered.high), part(in_blocked.high, in_delivered.low)
    return Estimate(value, low, high)

"""Shares of messages with their 95% intervals, also from audits that favour blocked messages."""

import math
from typing import NamedTuple

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.


class Estimate(NamedTuple):
    """A share and the ends of its 95% interval. All three are None if there are no messages."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Confusion(NamedTuple):
    """Labelled messages, counted by what they were and whether they were blocked."""

    tp: int  # Spam, blocked.
    fp: int  # Ham, blocked.
    fn: int  # Spam, delivered.
    tn: int  # Ham, delivered.


class Quality(NamedTuple):
    """How well the verdicts agree with the labels."""

    precision: Estimate
    recall: Estimate
    false_positive_rate: Estimate


def estimate(part: int, whole: int, *, is_corrected: bool = False) -> Estimate:
    """Return a share with Wilson's interval.

    For a few dozen messages and a share near 1, that interval misses the truth more often than one
    time in twenty. `is_corrected` widens it by the correction for continuity.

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

    Audits are drawn from blocked and from delivered messages separately. For them, pass the share
    of all traffic that was blocked, and each of the two groups is weighted by its real size.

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
    """Return how much an audit of a delivered message counts, and an audit of a blocked one."""
    blocked, delivered = counts.tp + counts.fp, counts.fn + counts.tn
    if not (blocked_share and blocked and delivered) or blocked_share == 1:
        return 1, 1
    total = blocked + delivered
    return (1 - blocked_share) * total / delivered, blocked_share * total / blocked


def _blocked_part(in_blocked: Estimate, in_delivered: Estimate, blocked_share: float) -> Estimate:
    """Return how much of one class is blocked, from that class's share of each of the two groups.

    The interval joins the worst ends of the two groups' intervals, so it errs on the wide side.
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

"""Compute precision, recall, AUC and related figures. An undefined figure is None, never 0."""

import numpy as np
from numpy.typing import NDArray

from smsfilter.store.figures.shares import Confusion, quality_of, weights_of

Figures = dict[str, float | None]


def figures(
    is_spam: NDArray[np.bool_],
    blocked: NDArray[np.bool_],
    scores: NDArray[np.float64],
    blocked_share: float | None = None,
) -> Figures:
    """Compute precision, recall, F1, AUC and related figures from labels, verdicts and scores.

    Audits sample blocked and delivered messages separately. For audits, pass `blocked_share`, the
    share of all traffic that was blocked, so that the two samples are weighted to match the
    traffic. The counts `tp`, `fp`, `fn` and `tn` are never weighted.

    >>> found = figures(np.array([True, False]), np.array([False, False]), np.array([0.4, 0.1]))
    >>> found["precision"], found["recall"], found["auc"]
    (None, 0.0, 1.0)
    """
    counts = confusion(is_spam, blocked)
    quality, (if_delivered, if_blocked) = (
        quality_of(counts, blocked_share),
        weights_of(counts, blocked_share),
    )
    tp, fp = counts.tp * if_blocked, counts.fp * if_blocked
    fn, tn = counts.fn * if_delivered, counts.tn * if_delivered
    return {
        "precision": quality.precision.value,
        "recall": quality.recall.value,
        "f1": _share(2 * tp, 2 * tp + fp + fn),
        "auc": auc(is_spam, scores, np.where(blocked, if_blocked, if_delivered)),
        "accuracy": _share(tp + tn, len(is_spam)),
        "false_positive_rate": quality.false_positive_rate.value,
        **counts._asdict(),
    }


def confusion(is_spam: NDArray[np.bool_], blocked: NDArray[np.bool_]) -> Confusion:
    """Return the confusion matrix, in which a blocked spam message is a true positive."""
    tp = int(np.count_nonzero(is_spam & blocked))
    fp, fn = int(np.count_nonzero(blocked)) - tp, int(np.count_nonzero(is_spam)) - tp
    return Confusion(tp, fp, fn, len(is_spam) - tp - fp - fn)


def intervals(counts: Confusion, blocked_share: float | None) -> Figures:
    """Return the ends of the 95% intervals for the precision and the recall."""
    precision, recall, _ = quality_of(counts, blocked_share)
    return {
        "precision_low": precision.low,
        "precision_high": precision.high,
        "recall_low": recall.low,
        "recall_high": recall.high,
    }


def auc(
    is_spam: NDArray[np.bool_], scores: NDArray[np.float64], weights: NDArray[np.float64]
) -> float | None:
    """Return the area under the ROC curve, or None unless there is both spam and ham.

    The area is the weighted share of (spam, ham) pairs in which the spam has the higher score. A
    tie counts as half. river's `RollingROCAUC` is not used, because it gives 0 for ties and for
    data with only one class.
    """
    order = np.argsort(scores[~is_spam])
    ham_scores = scores[~is_spam][order]
    ham_up_to = np.concatenate([[0], np.cumsum(weights[~is_spam][order])])
    below = ham_up_to[np.searchsorted(ham_scores, scores[is_spam], side="left")]
    not_above = ham_up_to[np.searchsorted(ham_scores, scores[is_spam], side="right")]
    in_order = (weights[is_spam] * (below + not_above)).sum()
    return _share(float(in_order), float(2 * weights[is_spam].sum() * ham_up_to[-1]))


def _share(part: float, whole: float) -> float | None:
    return min(1.0, part / whole) if whole else None

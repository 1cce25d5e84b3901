"""Precision, recall and AUC. A figure that is undefined is None, never 0."""

import math

import numpy as np
from numpy.typing import NDArray

Figures = dict[str, float | None]

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.


def figures(
    is_spam: NDArray[np.bool_], blocked: NDArray[np.bool_], scores: NDArray[np.float64]
) -> Figures:
    """Work out every figure from the labels, the verdicts and the scores.

    >>> found = figures(np.array([True, False]), np.array([False, False]), np.array([0.4, 0.1]))
    >>> found["precision"], found["recall"], found["auc"]
    (None, 0.0, 1.0)
    """
    tp = int(np.count_nonzero(is_spam & blocked))
    fp = int(np.count_nonzero(blocked)) - tp
    fn = int(np.count_nonzero(is_spam)) - tp
    tn = len(is_spam) - tp - fp - fn
    return {
        "precision": _share(tp, tp + fp),
        "recall": _share(tp, tp + fn),
        "f1": _share(2 * tp, 2 * tp + fp + fn),
        "auc": auc(scores[is_spam], scores[~is_spam]),
        "accuracy": _share(tp + tn, len(is_spam)),
        "false_positive_rate": _share(fp, fp + tn),
        "tp": tp,
        "fp": fp,
        "tn": tn,
        "fn": fn,
    }


def intervals(found: Figures) -> Figures:
    """Return the ends of Wilson's 95% intervals for the precision and the recall.

    >>> ends = intervals({"tp": 5, "fp": 0, "fn": 5})
    >>> [round(end, 3) for end in ends.values()]
    [0.566, 1.0, 0.237, 0.763]
    """
    ends: Figures = {}
    for name, mistakes in (("precision", "fp"), ("recall", "fn")):
        right, wrong = found["tp"] or 0, found[mistakes] or 0
        total = right + wrong
        spread = _Z * math.sqrt(right * wrong / max(total, 1) + _Z**2 / 4)
        for end, offset in (("low", -spread), ("high", spread)):
            share = (right + _Z**2 / 2 + offset) / (total + _Z**2)
            ends[f"{name}_{end}"] = round(share, 9) + 0.0 if total else None
    return ends


def auc(spam_scores: NDArray[np.float64], ham_scores: NDArray[np.float64]) -> float | None:
    """The share of spam-ham pairs in the right order; a tie counts half.

    river's RollingROCAUC gives 0 for ties and for a window of one class.
    """
    ham_scores = np.sort(ham_scores)
    below = np.searchsorted(ham_scores, spam_scores, side="left").sum()
    not_above = np.searchsorted(ham_scores, spam_scores, side="right").sum()
    return _share(int(below + not_above), 2 * len(spam_scores) * len(ham_scores))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None

"""Precision, recall and AUC. A figure that is undefined is None, never 0."""

import numpy as np
from numpy.typing import NDArray

from smsfilter.store.figures.shares import interval

Figures = dict[str, float | None]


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
    """Return the ends of the 95% intervals for the precision and the recall."""
    ends: Figures = {}
    for name, mistakes in (("precision", "fp"), ("recall", "fn")):
        right, wrong = int(found["tp"] or 0), int(found[mistakes] or 0)
        ends[f"{name}_low"], ends[f"{name}_high"] = interval(right, right + wrong)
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

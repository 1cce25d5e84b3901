"""Keep the newest messages that have both a verdict and a label, for the rolling figures."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from operator import countOf, itemgetter

import numpy as np
from numpy.typing import NDArray

from smsfilter.store.figures.shares import weights_of
from smsfilter.store.messages.entries import VerdictName
from smsfilter.worker.metrics.figures import Figures, confusion, figures, intervals

# A `Graded` tuple holds a labelled message's integer key, whether its label is spam, its verdict
# and its score.
Graded = tuple[int, bool, VerdictName, float]


class Window:
    """A sliding window of the newest labelled messages, each with its label, verdict and score."""

    def __init__(self, size: int, graded: Iterable[Graded] = ()) -> None:
        self._size = size
        self._graded: OrderedDict[int, Graded] = OrderedDict()
        for message in graded:
            self.add(message)

    def add(self, message: Graded) -> None:
        self._graded[message[0]] = message
        if len(self._graded) > self._size:
            self._graded.popitem(last=False)

    def relabel(self, key: int, is_spam: bool) -> Graded | None:
        """Change a message's label, keeping the message's position in the window.

        Return the updated item, or None if the message is not in the window.
        """
        if key in self._graded:
            self._graded[key] = (key, is_spam, *self._graded[key][2:])
        return self._graded.get(key)

    def regrade(self, key: int, verdict: VerdictName, score: float | None = None) -> None:
        if found := self._graded.get(key):
            self._graded[key] = (key, found[1], verdict, found[3] if score is None else score)

    def remove(self, key: int) -> None:
        self._graded.pop(key, None)

    def contents(self) -> list[Graded]:
        return list(self._graded.values())

    def spread(self, blocked_share: float | None = None) -> list[tuple[int, float, float]]:
        """Return a histogram of the window's scores, as (bin number, ham count, spam count) tuples.

        Each bin is 0.001 wide, and empty bins are left out.
        """
        is_spam, blocked, scores = self._columns()
        weights = weights_of(confusion(is_spam, blocked), blocked_share)
        counts = defaultdict[tuple[int, bool], float](int)
        for spam, is_blocked, score in zip(
            is_spam.tolist(), blocked.tolist(), scores.tolist(), strict=True
        ):
            counts[int(score * 1000), spam] += weights[is_blocked]
        bins = sorted({number for number, _ in counts})
        return [(number, counts[number, False], counts[number, True]) for number in bins]

    def figures(self, blocked_share: float | None = None) -> Figures:
        """Return precision, recall, AUC and the other quality figures for the window's messages.

        If the window holds audits, pass `blocked_share`: the share of all traffic that was blocked.
        """
        is_spam, blocked, scores = self._columns()
        return {
            **figures(is_spam, blocked, scores, blocked_share),
            **intervals(confusion(is_spam, blocked), blocked_share),
            "unsure": countOf(map(itemgetter(2), self._graded.values()), "unsure"),
            "window": len(self._graded),
        }

    def _columns(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.float64]]:
        """Return arrays of whether each message is spam, whether it was blocked, and its score."""
        _, is_spam, verdicts, scores = (
            zip(*self._graded.values(), strict=True) if self._graded else [()] * 4
        )
        blocked = np.array([verdict == "spam" for verdict in verdicts], dtype=bool)
        return np.array(is_spam, dtype=bool), blocked, np.array(scores, dtype=float)

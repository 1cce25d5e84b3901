"""The rolling window: the newest graded messages."""

from collections import Counter, OrderedDict
from collections.abc import Iterable

import numpy as np

from smsfilter.store.messages.entries import VerdictName
from smsfilter.worker.metrics.figures import Figures, figures, intervals

Graded = tuple[int, bool, VerdictName, float]  # Key, is spam, verdict, score.


class Window:
    """The newest graded messages, each with its label and the verdict that it got."""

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
        """Correct a message in its place, if it is still in the window."""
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

    def spread(self) -> list[tuple[int, int, int]]:
        """For each thousandth of the score that has any: its number, its ham and its spam."""
        counts = Counter(
            (int(score * 1000), is_spam) for _, is_spam, _, score in self._graded.values()
        )
        bins = sorted({number for number, _ in counts})
        return [(number, counts[number, False], counts[number, True]) for number in bins]

    def figures(self) -> Figures:
        _, is_spam, verdicts, scores = (
            zip(*self._graded.values(), strict=True) if self._graded else [()] * 4
        )
        blocked = np.array([verdict == "spam" for verdict in verdicts], dtype=bool)
        found = figures(np.array(is_spam, dtype=bool), blocked, np.array(scores, dtype=float))
        return (
            found | intervals(found) | {"unsure": verdicts.count("unsure"), "window": len(verdicts)}
        )

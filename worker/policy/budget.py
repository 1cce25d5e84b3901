"""The budget for blocked ham: raise the spam threshold until few recent ham scores reach it."""

import math
from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterable

from smsfilter.store.policy.terms import Terms
from smsfilter.store.variants.targets import raised

RECENT = 1000
_MOST_FOR_ONE = 0.95


class Budget:
    """The scores of the newest ham from an unbiased sample, each from before it was learned."""

    def __init__(self, scores: Iterable[tuple[int, float]] = ()) -> None:
        self._by_key = OrderedDict([*scores][-RECENT:])
        self._sorted = sorted(self._by_key.values())

    def contents(self) -> list[tuple[int, float]]:
        return [*self._by_key.items()]

    def add(self, key: int, score: float) -> None:
        if key in self._by_key:
            self.remove(key)
        self._by_key[key] = score
        insort(self._sorted, score)
        if len(self._sorted) > RECENT:
            del self._sorted[bisect_left(self._sorted, self._by_key.popitem(last=False)[1])]

    def remove(self, key: int) -> None:
        if key in self._by_key:
            del self._sorted[bisect_left(self._sorted, self._by_key.pop(key))]

    def spent(self, terms: Terms) -> int:
        """Return how many of the scores reach the threshold in force."""
        return len(self._sorted) - bisect_left(self._sorted, self.threshold(terms))

    def threshold(self, terms: Terms, spent: int = 0) -> float:
        """Return the spam threshold in force, which is never below the policy's own.

        `spent` is how many of these ham messages are already blocked in another way.

        >>> budget = Budget(enumerate([0.1] * 197 + [0.92, 0.95, 0.99]))
        >>> [round(budget.threshold(Terms(max_blocked_ham=share)), 2) for share in (0, 0.005, 0.1)]
        [0.99, 0.95, 0.9]
        """
        allowed = int(terms.max_blocked_ham * len(self._sorted) + 0.5)
        if allowed >= len(self._sorted):
            return terms.spam_threshold
        highest = self._sorted[-1 - max(0, allowed - spent)]
        if not allowed and terms.max_blocked_ham * RECENT >= 1:
            # There are few scores yet, and the highest may be that of one wrong label.
            highest = max([min(highest, _MOST_FOR_ONE), *self._sorted[-2:-1]])
        return max(terms.spam_threshold, math.nextafter(highest, math.inf))


class Budgets:
    """Two budgets: one for plain scores, and one for scores raised by a source and targets."""

    def __init__(
        self,
        scores: Iterable[tuple[int, float]] = (),
        raised_scores: Iterable[tuple[int, float]] | None = None,
    ) -> None:
        self.plain = Budget(scores)
        self.raised = Budget(self.plain.contents() if raised_scores is None else raised_scores)
        self.threshold = self.plain.threshold

    def raised_threshold(self, terms: Terms) -> float:
        """Return the threshold for raised scores, from the budget that plain scores leave."""
        return self.raised.threshold(terms, spent=self.plain.spent(terms))

    def add(self, key: int, score: float, odds: float) -> None:
        self.plain.add(key, score)
        self.raised.add(key, raised(score, odds))

    def remove(self, key: int) -> None:
        self.plain.remove(key)
        self.raised.remove(key)

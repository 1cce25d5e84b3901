"""Enforce the budget for blocked ham, which is the policy's `max_blocked_ham`.

The spam threshold is raised until no more than that share of recent ham scores would be blocked.
"""

import math
from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterable

from smsfilter.store.policy.terms import Terms
from smsfilter.store.variants.targets import raised

RECENT = 1000
_MOST_FOR_ONE = 0.95


class Budget:
    """Holds the scores of recent ham, to find a spam threshold that blocks little of that ham.

    The ham is an unbiased sample of the traffic. Each score is the one that the message got before
    the model learned that message.
    """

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
        """Return how many of the recent ham scores are at or above the spam threshold in force."""
        return len(self._sorted) - bisect_left(self._sorted, self.threshold(terms))

    def threshold(self, terms: Terms, spent: int = 0) -> float:
        """Return the policy's spam threshold, raised if it would block too much recent ham.

        `spent` is how many of the recent ham messages are already blocked in another way. They use
        up part of the budget for blocked ham.

        >>> budget = Budget(enumerate([0.1] * 197 + [0.92, 0.95, 0.99]))
        >>> [round(budget.threshold(Terms(max_blocked_ham=share)), 2) for share in (0, 0.005, 0.1)]
        [0.99, 0.95, 0.9]
        """
        allowed = int(terms.max_blocked_ham * len(self._sorted) + 0.5)
        if allowed >= len(self._sorted):
            return terms.spam_threshold
        highest = self._sorted[-1 - max(0, allowed - spent)]
        if not allowed and terms.max_blocked_ham * RECENT >= 1:
            # With few ham scores, the budget rounds down to no blocked ham at all, so the threshold
            # would have to exceed the highest score. But that score may belong to spam that was
            # wrongly labelled ham. So one score alone may raise the threshold only as far as
            # `_MOST_FOR_ONE`. Beyond that, the threshold follows the second-highest score.
            highest = max([min(highest, _MOST_FOR_ONE), *self._sorted[-2:-1]])
        return max(terms.spam_threshold, math.nextafter(highest, math.inf))


class Budgets:
    """Tracks the budget for blocked ham for two kinds of score.

    `plain` has the model's own scores of recent ham. `raised` has the scores of the same messages,
    each including any increase for a suspicious source or target (see `campaigns/suspicion.py`).
    """

    def __init__(
        self,
        scores: Iterable[tuple[int, float]] = (),
        raised_scores: Iterable[tuple[int, float]] | None = None,
    ) -> None:
        self.plain = Budget(scores)
        self.raised = Budget(self.plain.contents() if raised_scores is None else raised_scores)
        self.threshold = self.plain.threshold

    def raised_threshold(self, terms: Terms) -> float:
        """Return the spam threshold for a message whose source or target is suspicious.

        Such a message's score is increased before it is compared with this threshold. Blocks on
        increased scores share the budget for blocked ham with blocks on the model's own scores. The
        model's own blocks are counted first, and this threshold keeps within what is left.
        """
        return self.raised.threshold(terms, spent=self.plain.spent(terms))

    def add(self, key: int, score: float, odds: float) -> None:
        self.plain.add(key, score)
        self.raised.add(key, raised(score, odds))

    def remove(self, key: int) -> None:
        self.plain.remove(key)
        self.raised.remove(key)

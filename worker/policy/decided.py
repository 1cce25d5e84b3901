"""Cache decisions, so that similar messages can share one decision and skip `decide`."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from smsfilter.store.messages.entries import Decision

_MOST = 40_000

# A `Lasting` is a cached decision, with the start and end of the range of `sent_at` times (in Unix
# ms) in which the decision can be reused.
Lasting = tuple[Decision, float, float]


class Decided:
    """Caches decisions, and drops each decision as soon as something that it depends on changes.

    Whether a cached decision is still valid depends only on the entries processed so far, and not
    on the clock or on where a batch ends. So the batch size never changes a verdict.
    """

    def __init__(self) -> None:
        self.by_key: dict[Hashable, Lasting] = {}
        self._resting_on: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self._kept = 0
        self._context: object = None
        # `hold_level` is the hold's cut-off (`Hold.level`) at the time of the cached decisions: how
        # unfamiliar a message had to be, to be delivered despite its score. If the cut-off changes,
        # `Deciding` drops the cached decisions that the hold could affect.
        self.hold_level = 0.0

    def keep(self, key: Hashable, lasting: Lasting, rests_on: Iterable[Hashable]) -> None:
        if self._kept >= _MOST:
            self.clear()
        self._kept += 1
        self.by_key[key] = lasting
        for thing in rests_on:
            self._resting_on[thing].append(key)

    def drop(self, changed: Iterable[Hashable]) -> None:
        """Drop the cached decisions that depend on any item in `changed`, such as a campaign."""
        for thing in changed:
            for key in self._resting_on.pop(thing, ()):
                self.by_key.pop(key, None)

    def enter(self, context: object) -> None:
        """Clear the cache if `context` differs from the value that was passed in the last call.

        `context` holds the things on which every decision depends, such as the policy's values.
        """
        if context != self._context:
            self.clear()
        self._context = context

    def clear(self) -> None:
        self.by_key.clear()
        self._resting_on.clear()
        self._kept = 0

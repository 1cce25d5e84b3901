"""Remember decisions, so that messages which are alike in all that matters are decided once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from smsfilter.store.messages.entries import Decision

_MOST = 40_000

# A decision, and the span of `sent_at` within which it can be given again.
Lasting = tuple[Decision, float, float]


class Decided:
    """A cache of decisions. Each is dropped as soon as something that it depends on changes.

    A decision is dropped at a position in the stream, never at the end of a batch or by the clock.
    So the size of a batch changes no verdict.
    """

    def __init__(self) -> None:
        self.by_key: dict[Hashable, Lasting] = {}
        self._resting_on: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self._kept = 0
        self._context: object = None
        self.hold_level = 0.0  # The hold's level when the decisions on high scores were made.

    def keep(self, key: Hashable, lasting: Lasting, rests_on: Iterable[Hashable]) -> None:
        if self._kept >= _MOST:
            self.clear()
        self._kept += 1
        self.by_key[key] = lasting
        for thing in rests_on:
            self._resting_on[thing].append(key)

    def drop(self, changed: Iterable[Hashable]) -> None:
        """Forget the cached decisions that depend on anything in `changed`.

        The next message of each such kind is then decided afresh.
        """
        for thing in changed:
            for key in self._resting_on.pop(thing, ()):
                self.by_key.pop(key, None)

    def enter(self, context: object) -> None:
        """Drop every decision if the context, such as the policy's values, has changed."""
        if context != self._context:
            self.clear()
        self._context = context

    def clear(self) -> None:
        self.by_key.clear()
        self._resting_on.clear()
        self._kept = 0

"""Which of the log's lessons a model has. A reset, a load or a rebuild changes that."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

_MAX_SPANS = 100


class Lineage(Struct, frozen=True):
    """The positions of the log that a model was taught, and what its last rebuild kept of them."""

    epoch: str = ""  # Names the log that these positions are in.
    since: int = 0  # The model has every lesson after this position, where it was last replaced.
    spans: tuple[tuple[int, int], ...] = ()  # And those in these earlier spans of positions.
    reset_at: int = 0
    rebuilt_at: int = 0
    kept: frozenset[int] = frozenset()  # The keys of the lessons that this rebuild learned again.

    def covers(self, position: int) -> bool:
        """Return whether the model was taught this position. If so, it is not taught again."""
        return position > self.since or any(start < position <= end for start, end in self.spans)

    def holds(self, key: int, position: int) -> bool:
        """Return whether the model still has this lesson's counts, which a rebuild may drop."""
        return self.covers(position) and (position > self.rebuilt_at or key in self.kept)

    def inherited(self, donor: "Lineage", up_to: int, at: int) -> "Lineage":
        """Return the lineage once, at position `at`, the donor's model as of `up_to` takes over."""
        if donor.epoch != self.epoch:
            return Lineage(self.epoch, at, reset_at=self.reset_at)
        spans = list(donor.spans)
        # After a rebuild, or a rollback to the newest snapshot, the new span only extends the last.
        start = spans.pop()[0] if spans and spans[-1][1] + 1 >= donor.since else donor.since
        newest = (*spans, (start, up_to))[-_MAX_SPANS:]
        return replace(donor, since=at, spans=newest, reset_at=self.reset_at)

    def rebuilt(self, kept: Iterable[int], at: int) -> "Lineage":
        return replace(self.inherited(self, at, at), rebuilt_at=at, kept=frozenset(kept))

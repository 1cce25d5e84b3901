"""Which of the log's lessons a model has. A reset, a load or a rebuild changes that."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

_MAX_SPANS = 100


class Lineage(Struct, frozen=True):
    """Records which log positions a model has learned, and which lessons a rebuild kept."""

    epoch: str = ""  # Identifies the log that these positions refer to.
    since: int = 0  # The model has every lesson after this position, where it was last replaced.
    # The model also has the lessons in these earlier ranges of positions.
    spans: tuple[tuple[int, int], ...] = ()
    reset_at: int = 0
    rebuilt_at: int = 0
    kept: frozenset[int] = frozenset()  # The keys of the lessons that this rebuild learned again.

    def covers(self, position: int) -> bool:
        """Return whether the model was taught this log position, and so need not be again."""
        return position > self.since or any(start < position <= end for start, end in self.spans)

    def holds(self, key: int, position: int) -> bool:
        """Return whether the model still has this lesson's counts, which a rebuild may drop."""
        return self.covers(position) and (position > self.rebuilt_at or key in self.kept)

    def inherited(self, donor: "Lineage", up_to: int, at: int) -> "Lineage":
        """Return the lineage after the model is replaced, at log position `at`.

        The new model has the lineage `donor`, and had applied the log as far as `up_to`.
        """
        if donor.epoch != self.epoch:
            return Lineage(self.epoch, at, reset_at=self.reset_at)
        spans = list(donor.spans)
        # After a rebuild, or a rollback to the newest snapshot, the new span only extends the last.
        start = spans.pop()[0] if spans and spans[-1][1] + 1 >= donor.since else donor.since
        newest = (*spans, (start, up_to))[-_MAX_SPANS:]
        return replace(donor, since=at, spans=newest, reset_at=self.reset_at)

    def rebuilt(self, kept: Iterable[int], at: int) -> "Lineage":
        return replace(self.inherited(self, at, at), rebuilt_at=at, kept=frozenset(kept))

"""Track which of the log's lessons a model has learned, across resets, loads and rebuilds."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

_MAX_SPANS = 100


class Lineage(Struct, frozen=True):
    """Records which log positions a model has learned, and which lessons a rebuild kept."""

    # `epoch` is the random id of the log that this lineage's positions refer to.
    epoch: str = ""
    # `since` is the log position at which the model was last reset, loaded or rebuilt. The model
    # has learned every lesson after that position.
    since: int = 0
    # `spans` lists the ranges of log positions before `since` whose lessons the model also learned.
    spans: tuple[tuple[int, int], ...] = ()
    reset_at: int = 0
    rebuilt_at: int = 0
    # `kept` holds the hashed message ids of the lessons that the model's last rebuild learned
    # again.
    kept: frozenset[int] = frozenset()

    def covers(self, position: int) -> bool:
        """Return whether this model was ever taught the lessons at this position of the log.

        If so, sending the same labels again teaches nothing. That is so even if a rebuild has since
        dropped those lessons from the model.
        """
        return position > self.since or any(start < position <= end for start, end in self.spans)

    def holds(self, key: int, position: int) -> bool:
        """Return whether the model still contains the lesson with this key and log position.

        A rebuild drops the lessons that are no longer in the replay memory.
        """
        return self.covers(position) and (position > self.rebuilt_at or key in self.kept)

    def inherited(self, donor: "Lineage", up_to: int, at: int) -> "Lineage":
        """Return the lineage that results when the model is replaced at log position `at`.

        `donor` is the lineage of the replacement model, and `up_to` is the last log position that
        the replacement model had applied.
        """
        if donor.epoch != self.epoch:
            return Lineage(self.epoch, at, reset_at=self.reset_at)
        spans = list(donor.spans)
        # The replacement model (`donor`) learned the ranges of log positions in its `spans`, and
        # also the range from `donor.since` to `up_to`. If that last range directly follows the one
        # before it, merge the two. That happens after a rebuild, or after a rollback to the newest
        # snapshot.
        start = spans.pop()[0] if spans and spans[-1][1] + 1 >= donor.since else donor.since
        newest = (*spans, (start, up_to))[-_MAX_SPANS:]
        return replace(donor, since=at, spans=newest, reset_at=self.reset_at)

    def rebuilt(self, kept: Iterable[int], at: int) -> "Lineage":
        return replace(self.inherited(self, at, at), rebuilt_at=at, kept=frozenset(kept))

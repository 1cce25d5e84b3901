"""Which of the log's lessons a model has learned. A reset, an import or a rollback changes that."""

from msgspec import Struct

_MAX_SPANS = 100


class Lineage(Struct, frozen=True):
    epoch: str = ""  # Names the log that these positions are in.
    since: int = 0  # The model has every lesson after this position, where it was last replaced.
    spans: tuple[tuple[int, int], ...] = ()  # And those in these earlier spans of positions.
    reset_at: int = 0

    def covers(self, position: int) -> bool:
        return position > self.since or any(start < position <= end for start, end in self.spans)

    def inherited(self, donor: "Lineage", up_to: int, at: int) -> "Lineage":
        """At position `at` the model is replaced by the donor's, as that was at `up_to`."""
        spans = list(donor.spans)
        # After a rebuild, or a rollback to the newest snapshot, the new span only extends the last.
        start = spans.pop()[0] if spans and spans[-1][1] + 1 >= donor.since else donor.since
        kept = (*spans, (start, up_to))[-_MAX_SPANS:] if donor.epoch == self.epoch else ()
        return Lineage(self.epoch, at, kept, self.reset_at)

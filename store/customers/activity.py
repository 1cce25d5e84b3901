"""Some of one customer's messages, added up."""

from collections.abc import Iterable
from heapq import nlargest

from msgspec import Struct

Counts = dict[str, float]


class Activity(Struct, omit_defaults=True, gc=False):
    """Counts of messages. They are fractions where older messages count for less."""

    messages: float = 0
    # This includes messages that would have been blocked, had the mode allowed it.
    blocked: float = 0
    # Messages whose scores would block them, but which a hold or an established source let through.
    spared: float = 0
    suspended: float = 0  # Messages that `block customer` stopped. No other count has them.
    to_new_domains: float = 0  # Messages that led to a domain that was new for the customer.
    to_new_numbers: float = 0  # Messages with a call-back number that was new for the customer.
    senders: Counts = {}
    targets: Counts = {}
    # Like `targets`, for messages that were not `ham`, and without the customer's own domains.
    doubted_targets: Counts = {}
    countries: Counts = {}

    def add(self, other: "Activity", weight: float = 1) -> None:
        """Add another activity to this one, with each of its messages counting as `weight`."""
        self.messages += weight * other.messages
        self.blocked += weight * other.blocked
        self.spared += weight * other.spared
        self.suspended += weight * other.suspended
        self.to_new_domains += weight * other.to_new_domains
        self.to_new_numbers += weight * other.to_new_numbers
        for own, theirs in (
            (self.senders, other.senders),
            (self.targets, other.targets),
            (self.doubted_targets, other.doubted_targets),
            (self.countries, other.countries),
        ):
            for name, count in theirs.items():
                own[name] = own.get(name, 0) + weight * count

    def scaled(self, factor: float) -> "Activity":
        """Return a copy with every count multiplied."""
        copy = Activity()
        copy.add(self, factor)
        return copy

    def keep_commonest(self, most: int) -> None:
        """Keep only the `most` commonest senders and targets. Countries are too few to limit."""
        self.senders, self.targets, self.doubted_targets = (
            commonest(counts, most) if len(counts) > most else counts
            for counts in (self.senders, self.targets, self.doubted_targets)
        )


def total_of(activities: Iterable[Activity]) -> Activity:
    total = Activity()
    for activity in activities:
        total.add(activity)
    return total


def commonest(counts: Counts, most: int) -> Counts:
    """Return the largest counts, in descending order."""
    return {name: counts[name] for name in nlargest(most, counts, key=counts.__getitem__)}

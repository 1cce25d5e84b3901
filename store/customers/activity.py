"""Count the messages that one customer sent, in total and by sender, target and country."""

from collections.abc import Iterable
from heapq import nlargest

from msgspec import Struct

Counts = dict[str, float]


class Activity(Struct, omit_defaults=True, gc=False):
    """Holds counts of the messages that one customer sent over some time.

    The counts are floats, because long-term totals give older messages a weight below 1.
    """

    messages: float = 0
    # `blocked` counts the blocked messages, and also those that would have been blocked if the
    # policy's mode had allowed it.
    blocked: float = 0
    # `spared` counts the messages that scored high enough to be blocked, but were delivered because
    # of a hold or because their source is established.
    spared: float = 0
    # `suspended` counts the messages that a `block customer` rule stopped. Such messages are left
    # out of all the other counts.
    suspended: float = 0
    # `to_new_domains` counts the messages with a link to a domain that was new for the customer.
    to_new_domains: float = 0
    # `to_new_numbers` counts the messages with a call-back number that was new for the customer.
    to_new_numbers: float = 0
    senders: Counts = {}
    targets: Counts = {}
    # `doubted_targets` counts, for each target (a link's domain or a call-back number), the
    # messages whose verdict was not `ham`. Domains that are named after the customer or one of its
    # senders are left out.
    doubted_targets: Counts = {}
    countries: Counts = {}

    def add(self, other: "Activity", weight: float = 1) -> None:
        """Add the counts of `other`, multiplied by `weight`, to this object's counts."""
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
        """Return a copy with every count multiplied by `factor`."""
        copy = Activity()
        copy.add(self, factor)
        return copy

    def keep_commonest(self, most: int) -> None:
        """Drop all but the `most` commonest senders and the `most` commonest targets.

        All countries are kept, because there are few of them.
        """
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
    """Return the `most` names with the largest counts, with their counts, the largest first."""
    return {name: counts[name] for name in nlargest(most, counts, key=counts.__getitem__)}

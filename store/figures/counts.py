"""Counts of verdicts by kind, reason and customer: in all, and by the hour for 90 days."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from msgspec import Struct

from smsfilter.store.messages.entries import SHADOW, WARM_UP, Decision
from smsfilter.store.server.connection import Store, decoded

HOURS_KEPT = 90 * 24
_HOUR_MS = 3_600_000
CUSTOMER_LENGTH = 64  # A longer name is cut.
# The name under which customers are counted once a hash has no room for more names.
OTHER_CUSTOMERS = "(other)"
_kind_of = itemgetter(0, 1, 2)  # A decision's verdict, reason and rule.


class Count(Struct, frozen=True, omit_defaults=True):
    """How many messages got one verdict, for one reason and one customer."""

    hour: str | None  # In UTC, such as 2030-01-31T09. None for a sum over hours.
    verdict: str
    reason: str | None
    customer: str | None
    messages: int
    delivered: int = 0  # How many of them were `spam`, but had gone out while the filter was down.


class CountWrites(Struct):
    """What a commit adds to the counts, and to the hits of rules."""

    # The hour's number and name, "VERDICT|REASON|", the customer, and how many.
    verdicts: list[tuple[int, str, str, str, int]] = []
    hits: dict[str, int] = {}

    @classmethod
    def of(
        cls, times: Sequence[int], customers: Sequence[str | None], decisions: Sequence[Decision]
    ) -> "CountWrites":
        """Count messages, given as parallel lists with one item for each message."""
        hours = [sent_at // _HOUR_MS for sent_at in times]
        found = Counter(zip(hours, map(_kind_of, decisions), customers, strict=True))
        counts = cls()
        for (hour, (verdict, reason, rule), customer), amount in found.items():
            kind, named = f"{verdict}|{reason or ''}|", (customer or "")[:CUSTOMER_LENGTH]
            counts.verdicts.append((hour, hour_name(hour), kind, named, amount))
            if rule:
                counts.hits[rule] = counts.hits.get(rule, 0) + amount
        return counts


def read_totals(store: Store) -> list[Count]:
    """Return the counts since the last reset."""
    return _counts(None, store.redis.hgetall(store.keys.counts), {})


def read_blocked_share(store: Store) -> float | None:
    """Return the share of verdicts since the last reset that were blocks.

    Blocks that only the mode prevented are included. Warm-up verdicts are left out.
    """
    counts = [count for count in read_totals(store) if count.reason != WARM_UP]
    blocked = sum(c.messages for c in counts if c.verdict == "spam" or c.reason == SHADOW)
    return blocked / total if (total := sum(count.messages for count in counts)) else None


def read_counts(store: Store, hours: int, customer: str | None = None) -> list[Count]:
    """Return the counts of the last hours, this one included, oldest first."""
    first = int(time.time()) // 3600 - hours + 1
    found: Any = store.redis.zrangebyscore(store.keys.count_hours, first, "+inf")
    names = [name.decode() for name in found]
    with store.redis.pipeline(transaction=False) as pipeline:
        for name in names:
            pipeline.hgetall(f"{store.keys.counts}:{name}")
            pipeline.hgetall(f"{store.keys.counts}:{name}:delivered")
        hashes = pipeline.execute()
    hours_found = zip(names, hashes[::2], hashes[1::2], strict=True)
    counts = (count for hour in hours_found for count in _counts(*hour))
    return [c for c in counts if customer is None or c.customer == customer[:CUSTOMER_LENGTH]]


def summed(counts: Iterable[Count]) -> list[Count]:
    """Add the hours up. The largest count comes first."""
    sums, delivered = (Counter[tuple[str, str | None, str | None]]() for _ in range(2))
    for count in counts:
        sums[count.verdict, count.reason, count.customer] += count.messages
        delivered[count.verdict, count.reason, count.customer] += count.delivered
    return [Count(None, *kind, messages, delivered[kind]) for kind, messages in sums.most_common()]


def hour_name(hour: int) -> str:
    return time.strftime("%Y-%m-%dT%H", time.gmtime(3600 * hour))


def _counts(hour: str | None, fields: object, delivered_fields: object) -> list[Count]:
    counts, delivered = [], decoded(delivered_fields)
    for name, amount in sorted(decoded(fields).items()):
        verdict, reason, customer = name.split("|", 2)
        amounts = int(amount), int(delivered.get(name, 0))
        counts.append(Count(hour, verdict, reason or None, customer or None, *amounts))
    return counts

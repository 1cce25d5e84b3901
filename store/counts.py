"""Counts of verdicts by kind, reason and customer: in all, and by the hour for 90 days."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from smsfilter.store.connection import Store, decoded
from smsfilter.store.entries import Verdict
from smsfilter.store.message import Message

HOURS_KEPT = 90 * 24
_HOUR_MS = 3_600_000
_CUSTOMER_LENGTH = 64


class Count(Struct, frozen=True):
    """How many messages got one verdict, for one reason and one customer."""

    hour: str | None  # In UTC, such as 2030-01-31T09. None for a sum over hours.
    verdict: str
    reason: str | None
    customer: str | None
    messages: int


class CountWrites(Struct):
    """What a commit adds to the counts, and to the hits of rules."""

    # The hour's number and name, "VERDICT|REASON|", the customer, and how many.
    verdicts: list[tuple[int, str, str, str, int]] = []
    hits: dict[str, int] = {}

    @classmethod
    def of(cls, judged: Iterable[tuple[Message, Verdict]]) -> "CountWrites":
        now = int(1000 * time.time())  # The first release's lessons have no time.
        found = Counter(
            [
                (
                    (message.sent_at or now) // _HOUR_MS,
                    v.verdict,
                    v.reason,
                    message.customer,
                    v.rule,
                )
                for message, v in judged
            ]
        )
        counts = cls()
        for (hour, verdict, reason, customer, rule), amount in found.items():
            kind, named = f"{verdict}|{reason or ''}|", (customer or "")[:_CUSTOMER_LENGTH]
            counts.verdicts.append((hour, _name(hour), kind, named, amount))
            if rule:
                counts.hits[rule] = counts.hits.get(rule, 0) + amount
        return counts


def read_totals(store: Store) -> list[Count]:
    """Return the counts since the last reset."""
    return _counts(None, store.redis.hgetall(store.keys.counts))


def read_counts(store: Store, hours: int, customer: str | None = None) -> list[Count]:
    """Return the counts of the last hours, this one included, oldest first."""
    first = int(time.time()) // 3600 - hours + 1
    found: Any = store.redis.zrangebyscore(store.keys.count_hours, first, "+inf")
    names = [name.decode() for name in found]
    with store.redis.pipeline(transaction=False) as pipeline:
        for name in names:
            pipeline.hgetall(f"{store.keys.counts}:{name}")
        hashes = zip(names, pipeline.execute(), strict=True)
    counts = (count for name, fields in hashes for count in _counts(name, fields))
    return [c for c in counts if customer is None or c.customer == customer[:_CUSTOMER_LENGTH]]


def summed(counts: Iterable[Count]) -> list[Count]:
    """Add the hours up. The largest count comes first."""
    sums: Counter[tuple[str, str | None, str | None]] = Counter()
    for count in counts:
        sums[count.verdict, count.reason, count.customer] += count.messages
    return [Count(None, *kind, messages) for kind, messages in sums.most_common()]


def _name(hour: int) -> str:
    return time.strftime("%Y-%m-%dT%H", time.gmtime(3600 * hour))


def _counts(hour: str | None, fields: object) -> list[Count]:
    rows = ((*name.split("|", 2), amount) for name, amount in sorted(decoded(fields).items()))
    return [
        Count(hour, verdict, reason or None, customer or None, int(amount))
        for verdict, reason, customer, amount in rows
    ]

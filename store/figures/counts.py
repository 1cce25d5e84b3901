"""Count messages by verdict, reason and customer.

Redis keeps a total since the last reset, and hourly counts for 90 days.
"""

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
CUSTOMER_LENGTH = 64  # In the counts, a customer's name is cut to this many characters.
# A Redis hash of verdict counts has a limited number of fields. Once it is full, further customers
# are counted together under the name `OTHER_CUSTOMERS`. Counts of blocked messages have separate
# limits: see lua/lib/counts.lua.
OTHER_CUSTOMERS = "(other)"
# `_kind_of` returns the first three fields of a `Decision`: its verdict, reason and rule.
_kind_of = itemgetter(0, 1, 2)


class Count(Struct, frozen=True, omit_defaults=True):
    """Holds a count of the messages that have the same customer, verdict and reason."""

    # `hour` is the hour in UTC, such as 2030-01-31T09, or None if the count covers many hours.
    hour: str | None
    verdict: str
    reason: str | None
    customer: str | None
    messages: int
    # `delivered` is how many of the counted messages got the verdict `spam` too late, because they
    # had already been delivered while the filter was down.
    delivered: int = 0


class CountWrites(Struct):
    """Holds the amounts that a commit adds to the counts of verdicts and to the rules' hits."""

    # Each item of `verdicts` has the hour as a count of hours since 1970, the same hour as text,
    # the string "VERDICT|REASON|", the customer's name, and the number of messages. An example is
    # (526689, "2030-01-31T09", "unsure|shadow|", "acme", 12).
    verdicts: list[tuple[int, str, str, str, int]] = []
    hits: dict[str, int] = {}

    @classmethod
    def of(
        cls, times: Sequence[int], customers: Sequence[str | None], decisions: Sequence[Decision]
    ) -> "CountWrites":
        """Count messages by hour, verdict, reason and customer, and count each rule's hits.

        The three arguments are parallel lists, with one item for each message.
        """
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
    """Return the counts of messages by verdict, reason and customer, since the last reset."""
    return _counts(None, store.redis.hgetall(store.keys.counts), {})


def read_blocked_share(store: Store) -> float | None:
    """Return the share of messages that were blocked since the last reset, or None if none came.

    A message also counts as blocked if it was delivered only because of the policy's mode. Messages
    that came during warm-up, before the model had enough lessons to block, are left out.
    """
    counts = [count for count in read_totals(store) if count.reason != WARM_UP]
    blocked = sum(c.messages for c in counts if c.verdict == "spam" or c.reason == SHADOW)
    return blocked / total if (total := sum(count.messages for count in counts)) else None


def read_counts(store: Store, hours: int, customer: str | None = None) -> list[Count]:
    """Return the hourly counts of verdicts for the last `hours` hours, oldest first.

    The current hour counts as one of those hours.
    """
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
    """Sum hourly counts into one count for each verdict, reason and customer, the largest first."""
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

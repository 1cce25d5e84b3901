"""Read and write each customer's traffic counts and notices in Redis.

A write is a compare-and-swap: it succeeds only if nobody changed the customer since it was read.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct, json

from smsfilter.store.customers.customer import HOUR_MS, Customer
from smsfilter.store.customers.notices import SHOWN_FOR_MS
from smsfilter.store.policy.stored import PAGE
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import traffic_now_ms

_decode = json.Decoder(Customer).decode


class Swap(Struct, array_like=True):
    """Describes a write of one customer, which is refused if the stored JSON has since changed."""

    name: str
    # `old_sha1` is the SHA-1 of the customer's JSON as it was read from Redis. For a customer that
    # was not stored yet, it is the SHA-1 of empty bytes.
    old_sha1: str
    new: str
    # `rank` is the Unix ms of the customer's last message, plus a bonus for a large volume. When
    # Redis holds too many customers, those with the lowest rank are deleted first.
    rank: float
    # `noticed_at` is the latest time (Unix ms) at which any of the customer's undismissed notices
    # was seen, or 0 if the customer has no such notice.
    noticed_at: int


def all_customers(store: Store) -> Iterator[Customer]:
    stored = dict(store.redis.hscan_iter(store.keys.customers, count=PAGE))
    return map(_decode, stored.values())


def read_customers(store: Store, names: Sequence[str]) -> list[Customer]:
    """Return the stored customers with the given names, in that order. Skip unknown names."""
    found: Any = store.redis.hmget(store.keys.customers, names) if names else []
    return [_decode(stored) for stored in found if stored]


def needing_attention(store: Store) -> list[Customer]:
    """Return the customers that have a notice from the last day that nobody has dismissed.

    If there are over 1,000 such customers, return the 1,000 with the newest notices.
    """
    now, key = traffic_now_ms(store), store.keys.noticed_customers
    names: Any = store.redis.zrange(
        key, "+inf", now - SHOWN_FOR_MS, desc=True, byscore=True, offset=0, num=PAGE
    )
    found = read_customers(store, [name.decode() for name in names])
    return [customer for customer in found if customer.open_notices(now)]


def changed(store: Store, names: Sequence[str], change: Callable[[Customer], object]) -> list[Swap]:
    """Read the named customers, call `change` on each, and return the writes to make.

    Nothing is stored until the caller passes the result to `swap_customers`.
    """
    swaps = []
    found: Any = store.redis.hmget(store.keys.customers, names)
    for name, old in zip(names, found, strict=True):
        customer = _decode(old) if old else Customer(name)
        change(customer)
        # Customers with the lowest rank are deleted first. The rank gets a bonus for volume, so
        # that a large customer is kept in preference to a small one, even if the small one's last
        # message is a few hours newer.
        rank = customer.last_seen + HOUR_MS * math.log1p(customer.usual.messages)
        noticed_at = max((n.last_seen for n in customer.notices if not n.is_dismissed), default=0)
        old_sha1 = hashlib.sha1(old or b"", usedforsecurity=False).hexdigest()
        swaps.append(Swap(name, old_sha1, json.encode(customer).decode(), rank, noticed_at))
    return swaps


@script
def swap_customers(
    store: Store, *, swaps: list[Swap], history: tuple[str, str] | None = None
) -> list[str]:
    """Store each customer, unless someone else has changed it since it was read.

    Return the names of the customers that were not stored. `history` is an optional pair of an
    author and a line of text. If any customer is changed, that line is added to the list that
    `smsfilter policy history` shows.
    """

"""Customers in Redis. A write succeeds only if nobody changed the customer since it was read."""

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
    """A customer to store, if the stored one is still the one that was read."""

    name: str
    old_sha1: str  # The SHA-1 of the JSON that was read, or of empty bytes if there was none.
    new: str
    # Roughly the time of the customer's last message. Customers with the lowest rank are dropped
    # first.
    rank: float
    # The latest `last_seen` of any notice that is not dismissed, or 0 if there is none.
    noticed_at: int


def all_customers(store: Store) -> Iterator[Customer]:
    stored = dict(store.redis.hscan_iter(store.keys.customers, count=PAGE))
    return map(_decode, stored.values())


def read_customers(store: Store, names: Sequence[str]) -> list[Customer]:
    """Return these customers in order, without any that are unknown."""
    found: Any = store.redis.hmget(store.keys.customers, names) if names else []
    return [_decode(stored) for stored in found if stored]


def needing_attention(store: Store) -> list[Customer]:
    """Return the customers with a notice that waits for a person, or the newest 1,000 of them."""
    now, key = traffic_now_ms(store), store.keys.noticed_customers
    names: Any = store.redis.zrange(
        key, "+inf", now - SHOWN_FOR_MS, desc=True, byscore=True, offset=0, num=PAGE
    )
    found = read_customers(store, [name.decode() for name in names])
    return [customer for customer in found if customer.open_notices(now)]


def changed(store: Store, names: Sequence[str], change: Callable[[Customer], object]) -> list[Swap]:
    """Read these customers and change each, and return what `swap_customers` must store."""
    swaps = []
    found: Any = store.redis.hmget(store.keys.customers, names)
    for name, old in zip(names, found, strict=True):
        customer = _decode(old) if old else Customer(name)
        change(customer)
        # A large customer outranks small ones that have sent a few hours later.
        rank = customer.last_seen + HOUR_MS * math.log1p(customer.usual.messages)
        noticed_at = max((n.last_seen for n in customer.notices if not n.is_dismissed), default=0)
        old_sha1 = hashlib.sha1(old or b"", usedforsecurity=False).hexdigest()
        swaps.append(Swap(name, old_sha1, json.encode(customer).decode(), rank, noticed_at))
    return swaps


@script
def swap_customers(
    store: Store, *, swaps: list[Swap], history: tuple[str, str] | None = None
) -> list[str]:
    """Store customers, and return the names of those that someone else has changed meanwhile.

    `history` is an author and a line, which is added to the history if anything changes.
    """

"""Variants in Redis. Workers add to them, and read what others have added."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, json

from smsfilter.store.messages.message import Label
from smsfilter.store.messages.records import Record
from smsfilter.store.policy.stored import PAGE
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.variant import Ruling, Variant

# The most established variants to keep, and the most others. Variants with a ruling are kept in
# addition.
MAX_ESTABLISHED, MAX_OTHERS = 60_000, 30_000
_decode = json.Decoder(Variant).decode


class VariantUpdate(Struct, gc=False):
    """A worker's copy of a variant, with what it has counted since it last wrote that variant."""

    variant: Variant
    size: int = 0
    delivered: int = 0
    blocked: int = 0
    scores: float = 0  # The sum of the counted messages' scores.
    since: int = 0  # When the first of the counted messages was sent.
    sample: str | None = None  # The id of a message that may become the example.
    labels: dict[str, Label | bool] = {}  # By the message's key. False withdraws a label.
    absorbed: list[str] = []  # The ids of the one-off variants that this one replaces.
    is_established: bool = False


class Written(NamedTuple):
    """The number of the newest write to any variant, before and after a worker's own."""

    before: int
    after: int


def read_variants(store: Store, ids: Sequence[str]) -> list[Variant]:
    """Return these variants in order, without any that are gone."""
    pages = (ids[start : start + PAGE] for start in range(0, len(ids), PAGE))
    found: Any = (store.redis.hmget(store.keys.variants, page) for page in pages)
    return [_decode(stored) for page in found for stored in page if stored]


def ruling_of(store: Store, variant_id: str | None) -> Ruling | None:
    found = read_variants(store, [variant_id] if variant_id else [])
    return found[0].ruling if found else None


def variant_id_of(store: Store, message_id: str, record: Record) -> str | None:
    """Return the id of a message's variant. The record of a campaign's first message lacks it."""
    found: Any = record.variant or store.redis.hget(store.keys.variant_examples, message_id)
    return found.decode() if isinstance(found, bytes) else found


def variants_of(store: Store, campaign: str) -> list[Variant]:
    """Return a campaign's variants, the largest first."""
    ids: Any = store.redis.zrange(
        store.keys.variant_ids, f"[{campaign}-", f"({campaign}.", bylex=True
    )
    found = read_variants(store, [name.decode() for name in ids])
    return sorted(found, key=lambda one: (-one.size, one.first_seen))


def written_since(store: Store, after: int) -> Iterator[Variant]:
    """Yield the variants whose newest write has a higher number than this."""
    key = store.keys.variant_writes
    while True:
        page: Any = store.redis.zrangebyscore(key, f"({after}", "+inf", 0, PAGE, withscores=True)
        yield from read_variants(store, [name.decode() for name, _ in page])
        if len(page) < PAGE:
            return
        after = int(page[-1][1])


def doubtful_variants(store: Store, count: int) -> list[Variant]:
    """Return the unruled variants for review: those with a new target, and the busiest."""
    lists = store.keys.questioned_variants, store.keys.doubtful_variants
    ids: Any = [store.redis.zrange(key, 0, count - 1, desc=True) for key in lists]
    return read_variants(store, [name.decode() for name in dict.fromkeys(ids[0] + ids[1])])


@script
def update_variants(
    store: Store, *, updates: list[VariantUpdate], most: tuple[int, int], most_labels: int
) -> Written:
    """Add to variants. `most` is how many established ones to keep, and how many others."""


@script
def drop_variants(store: Store, *, ids: list[str]) -> None:
    """Delete these variants, unless they have a ruling."""

"""Read and write variants in Redis. Each worker adds its counts, and reads the other workers'."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, json

from smsfilter.store.messages.message import Label
from smsfilter.store.messages.records import Record
from smsfilter.store.policy.stored import PAGE
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.variant import Ruling, Variant

# Redis keeps at most `MAX_ESTABLISHED` established variants, and `MAX_OTHERS` variants that are not
# established. Variants that have a ruling are kept in addition to these limits.
MAX_ESTABLISHED, MAX_OTHERS = 60_000, 30_000
_decode = json.Decoder(Variant).decode


class VariantUpdate(Struct, gc=False):
    """Holds a worker's copy of a variant, and the new counts that it has yet to add to Redis."""

    variant: Variant
    size: int = 0
    delivered: int = 0
    blocked: int = 0
    scores: float = 0  # `scores` is the sum of the scores of the messages in this update.
    since: int = 0  # `since` is when the earliest message in this update was sent, in Unix ms.
    # `sample` is the id of a message that may become the variant's example.
    sample: str | None = None
    # `labels` maps a message's key (a hash of its id) to its new label, or to False if its label
    # was withdrawn.
    labels: dict[str, Label | bool] = {}
    # `absorbed` has the ids of the variants that were merged into this variant and are to be
    # deleted. For example, variants that each had one message, with a different domain, are merged
    # into one variant whose target is "(any domain)".
    absorbed: list[str] = []
    is_established: bool = False


class Written(NamedTuple):
    """Holds Redis's counter of writes to variants, from before and after one worker's write.

    Redis numbers the writes to variants with one rising counter. If `before` is higher than the
    last number that the worker has seen, another worker has written in the meantime.
    """

    before: int
    after: int


def read_variants(store: Store, ids: Sequence[str]) -> list[Variant]:
    """Return the variants with these ids, in order, skipping any that Redis no longer has."""
    pages = (ids[start : start + PAGE] for start in range(0, len(ids), PAGE))
    found: Any = (store.redis.hmget(store.keys.variants, page) for page in pages)
    return [_decode(stored) for page in found for stored in page if stored]


def ruling_of(store: Store, variant_id: str | None) -> Ruling | None:
    found = read_variants(store, [variant_id] if variant_id else [])
    return found[0].ruling if found else None


def variant_id_of(store: Store, message_id: str, record: Record) -> str | None:
    """Return the id of a message's variant, or None if it is not known.

    The record of a campaign's first message names no variant, because the campaign did not exist
    yet. For such a message, return the variant that has the message as its example, if any does.
    """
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
    """Yield the variants written to Redis since the write with sequence number `after`."""
    key = store.keys.variant_writes
    while True:
        page: Any = store.redis.zrangebyscore(key, f"({after}", "+inf", 0, PAGE, withscores=True)
        yield from read_variants(store, [name.decode() for name, _ in page])
        if len(page) < PAGE:
            return
        after = int(page[-1][1])


def doubtful_variants(store: Store, count: int) -> list[Variant]:
    """Return variants that have no ruling, for review to ask about.

    These are the `count` busiest variants with a new target, and then the `count` busiest of all.
    """
    lists = store.keys.questioned_variants, store.keys.doubtful_variants
    ids: Any = [store.redis.zrange(key, 0, count - 1, desc=True) for key in lists]
    return read_variants(store, [name.decode() for name in dict.fromkeys(ids[0] + ids[1])])


@script
def update_variants(
    store: Store, *, updates: list[VariantUpdate], most: tuple[int, int], most_labels: int
) -> Written:
    """Add a worker's new counts and labels to the variants in Redis.

    `most` holds two limits: how many established variants to keep, and how many other variants.
    """


@script
def drop_variants(store: Store, *, ids: list[str]) -> None:
    """Delete these variants, unless they have a ruling."""

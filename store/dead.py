"""Dead letters: refused entries, kept with their reasons."""

from collections.abc import Iterator, Sequence

from smsfilter.store.connection import Store, decoded
from smsfilter.store.scripts import script

_PAGE = 20  # A letter can have 256 KiB.


def read_dead_letters(store: Store) -> Iterator[dict[str, str]]:
    """Yield them newest first, each with its own stream id as `dead_letter`."""
    before = "+"
    while page := store.redis.xrevrange(store.keys.dead, max=before, count=_PAGE):
        for letter_id, fields in page:
            assert isinstance(letter_id, bytes)
            before = f"({letter_id.decode()}"
            yield decoded(fields) | {"dead_letter": letter_id.decode()}


def requeue(store: Store, ids: Sequence[str]) -> int:
    pages = (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE))
    return sum(requeue_letters(store, ids=page) for page in pages)


@script
def requeue_letters(store: Store, *, ids: Sequence[str]) -> int:
    """Move these entries of the dead stream back to the input, and return how many moved."""

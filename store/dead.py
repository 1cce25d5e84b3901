"""Dead letters: refused entries, kept with their reasons."""

from collections.abc import Iterator, Sequence

from smsfilter.store.connection import Store
from smsfilter.store.log import decoded

_PAGE = 200


def read_dead_letters(store: Store) -> Iterator[dict[str, str]]:
    """Newest first, each with its own stream id as `dead_letter`."""
    before = "+"
    while page := store.redis.xrevrange(store.keys.dead, max=before, count=_PAGE):
        for letter_id, fields in page:
            assert isinstance(letter_id, bytes)
            before = f"({letter_id.decode()}"
            yield decoded(fields) | {"dead_letter": letter_id.decode()}


def requeue(store: Store, ids: Sequence[str]) -> int:
    pages = (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE))
    return sum(store.run("requeue", ids=page) for page in pages)

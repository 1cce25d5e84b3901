"""What is remembered of files' rows, so that a file that is fed again teaches only what is new.

A row with no id of its own is named by its text, its sender and which repeat of those it is. The
first id that a name was sent under stays its id, wherever the row moves to. So the row is a
duplicate for as long as its record is kept, and after that its `Taught` says what was learned.
"""

from collections.abc import Iterable

from msgspec import json

from smsfilter.store.connection import Store
from smsfilter.store.records import Taught, message_key
from smsfilter.store.scripts import script

_decode_taught = json.Decoder(Taught).decode


def read_taught(store: Store, ids: Iterable[str]) -> dict[str, Taught]:
    """Return what was taught under these ids, for those that are known."""
    by_key = {str(message_key(name)): name for name in ids}
    found = {}
    for key, stored, is_forgotten in find_taught(store, keys=[*by_key]) if by_key else []:
        found[by_key[key]] = taught = _decode_taught(stored)
        taught.is_forgotten |= is_forgotten
    return found


def may_lack_earlier_rows(store: Store) -> bool:
    """Return whether nobody has looked yet for lessons that the first release left."""
    return not store.redis.hexists(store.keys.state, "remembers_rows")


@script
def first_ids(store: Store, *, rows: list[tuple[str, str, str]]) -> list[str]:
    """Take each row's name, id and text's fingerprint, and return the id to send it under."""


@script
def find_taught(store: Store, *, keys: list[str]) -> list[tuple[str, bytes, bool]]:
    """Return each known key with its `Taught`, and whether it has been forgotten since."""


@script
def add_earlier_rows(
    store: Store, *, taught: list[tuple[str, str]], unclaimed: list[tuple[str, str]], is_last: bool
) -> None:
    """Remember some of the first release's lessons: by key, and as ids for a text's fingerprint."""

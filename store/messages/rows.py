"""What is remembered of files' rows, so that a file that is fed again teaches only what is new.

A row with no id of its own is named by its text, its sender and which repeat of those it is. The
first id that a name was sent under stays its id, wherever the row moves to. So the row is a
duplicate for as long as its record is kept, and after that its `Taught` says what was learned.
"""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import json

from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.records import Taught, fingerprint, message_key
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store

EarlierKey = Literal["taught", "unclaimed", "forgotten"]

_decode_taught = json.Decoder(Taught).decode
is_running_hash = re.compile("[0-9a-f]{24}").fullmatch  # The id of a row that had none.


def row_content(text: str, sender: str | None) -> bytes:
    """Return the bytes that are hashed for a row's name and for the file's running hash."""
    return f"{len(text)} {text}{sender or ''}\n".encode(errors="replace")


def text_key(text_fingerprint: int) -> str:
    """Return the key that marks a text as forgotten. It is negative, unlike a message's key."""
    return str(-text_fingerprint)


def read_taught(store: Store, rows: Iterable[Entry]) -> dict[str, Taught]:
    """Return the `Taught` of each known row, by id.

    A row that had no id of its own counts as forgotten if its text has been forgotten.
    """
    by_key = {str(message_key(row.id)): row for row in rows}
    texts = [
        text_key(fingerprint(row.text)) if row.text and is_running_hash(row.id) else ""
        for row in by_key.values()
    ]
    found = {}
    for key, stored, is_forgotten in (
        find_taught(store, keys=[*by_key], texts=texts) if texts else []
    ):
        found[by_key[key].id] = taught = _decode_taught(stored) if stored else Taught.forgotten()
        taught.is_forgotten |= is_forgotten
    return found


def may_lack_earlier_rows(store: Store) -> bool:
    """Return whether nobody has looked yet for lessons that the first release left."""
    return not store.redis.hexists(store.keys.state, "remembers_rows")


@script
def first_ids(store: Store, *, rows: list[tuple[str, str, str, str]]) -> list[str]:
    """Return the id to send each row under. `lua/first_ids.lua` says what a row consists of."""


@script
def find_taught(
    store: Store, *, keys: list[str], texts: list[str]
) -> list[tuple[str, bytes | None, bool]]:
    """Return each known key with its `Taught`, and whether it has been forgotten since."""


@script
def add_earlier_rows(
    store: Store, *, key: EarlierKey, pairs: list[tuple[str, str]], is_last: bool
) -> None:
    """Write some of what is known of the first release's lessons to one of these keys."""

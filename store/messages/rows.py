"""Remember the rows of files, so that feeding a file again teaches only its new rows.

A row with no id is sent with a generated id, which changes if the rows before it change. So the row
is recognised by a name instead, made from its text, its sender, and the number of identical rows
before it. Redis remembers the id that each name was first sent with, and the row is always sent
with that id, even if it has moved in the file.

While the row's record is kept, a worker therefore sees the row as a duplicate. After the record has
expired, a summary of the record (`Taught`) says what the model learned from the row.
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
# `is_running_hash` matches the id that is generated for a file's row that has no id. Such an id is
# a hash of the file's rows up to and including that row.
is_running_hash = re.compile("[0-9a-f]{24}").fullmatch


def row_content(text: str, sender: str | None) -> bytes:
    """Return a row's text and sender as bytes, for the hashes that identify a row with no id."""
    return f"{len(text)} {text}{sender or ''}\n".encode(errors="replace")


def text_key(text_fingerprint: int) -> str:
    """Return the number that stands for a text in the set of forgotten messages and texts.

    That set also holds messages' keys (`message_key`), which are never negative. The text's hash is
    negated so that it cannot be mistaken for such a key.
    """
    return str(-text_fingerprint)


def read_taught(store: Store, rows: Iterable[Entry]) -> dict[str, Taught]:
    """Return, by id, the stored summary (`Taught`) of each of these file rows that was fed before.

    A row with no summary is left out, with one exception. If the row's id was generated, and a
    message with that id or that text has been forgotten, the row gets `Taught.forgotten()`.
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
    """Return whether the upgrade that remembers the file rows taught by 0.1.0 has yet to run."""
    return not store.redis.hexists(store.keys.state, "remembers_rows")


@script
def first_ids(store: Store, *, rows: list[tuple[str, str, str, str]]) -> list[str]:
    """Return the id to send each file row with: the id from the first time that the row was fed.

    `lua/first_ids.lua` describes the four values that are given for each row.
    """


@script
def find_taught(
    store: Store, *, keys: list[str], texts: list[str]
) -> list[tuple[str, bytes | None, bool]]:
    """Look up what is remembered of some file rows, given each row's `message_key`.

    For each row that is known, return its key, its `Taught` as JSON or None, and whether that key
    has been forgotten.
    """


@script
def add_earlier_rows(
    store: Store, *, key: EarlierKey, pairs: list[tuple[str, str]], is_last: bool
) -> None:
    """Store one page of data about the file rows that release 0.1.0 taught, during an upgrade.

    `key` names the Redis key to write `pairs` to: `taught` has summaries of the messages that were
    learned, `unclaimed` has the ids of old lessons that no row has been matched to yet, and
    `forgotten` has the hashes of forgotten texts. `is_last` marks the upgrade as done.
    """

"""Remember the rows of files, so that feeding a file again teaches only its new rows.

A row with no id of its own needs a generated id, which is a hash of the file up to that row. That
hash changes if an earlier row changes. So the row is recognised by something else: its text, its
sender, and the number of identical rows before it. Together these are the row's "name". Redis maps
each name to the id that the row was first sent with, and the row is always sent with that id, even
if it has moved in the file.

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
    """Return the value under which a forgotten text is listed in Redis, given the text's hash.

    The member is the negated hash. The same set lists forgotten messages by the hashes of their ids
    (`message_key`), which are never negative, so the two kinds cannot be confused.
    """
    return str(-text_fingerprint)


def read_taught(store: Store, rows: Iterable[Entry]) -> dict[str, Taught]:
    """Look up which of these file rows were fed before, and return their summaries by id.

    A summary (`Taught`) says what the model learned from a row. A row that has none is left out,
    with one exception. If the row's id was generated, and a message with that id or that text has
    been forgotten, the row gets a summary that says only "forgotten".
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
    """Return whether the file rows that release 0.1.0 learned have yet to be listed in Redis.

    That release did not remember rows. A one-time upgrade adds them, and the result is True until
    that upgrade has run.
    """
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
    """Look up whether some rows of a file were taught or forgotten earlier.

    `keys` has the hash of each row's id (`message_key`). For each row that is found, return:

    - That hash.
    - What the row taught, as the JSON of a `Taught`, or None if Redis has no lesson from the row.
    - Whether the message with that id has been forgotten.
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

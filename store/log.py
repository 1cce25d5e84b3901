"""The log of lessons. A model is a function of a snapshot and the entries after it."""

import secrets
from typing import NamedTuple

import msgspec
from msgspec import Struct

from smsfilter.store.connection import Store
from smsfilter.store.lessons import Change, Lessons, Load


class Cursor(NamedTuple):
    """How far a worker has applied the log, and proof that it is this log."""

    position: int
    chain: str
    skips: int


class LogEntry(NamedTuple):
    position: int
    chain: str
    total: int  # Lessons in the log up to and including this entry.
    content: Lessons | Change


class LogState(Struct):
    epoch: str = ""
    head: int = 0
    chain: str = ""
    published: int = 0
    replaced_at: int = 0  # The last entry after which the model owes nothing to the earlier ones.
    skips: int = 0


encode_content = msgspec.msgpack.Encoder().encode
_decode_content = msgspec.msgpack.Decoder(Lessons | Change).decode


def read_state(store: Store) -> LogState:
    fields = store.redis.hgetall(store.keys.state)
    return msgspec.convert(decoded(fields), LogState, strict=False)


def decoded(fields: object) -> dict[str, str]:
    """A hash or a stream entry as text. A dead letter's fields may not be UTF-8."""
    assert isinstance(fields, dict)
    return {
        name.decode(errors="backslashreplace"): value.decode(errors="backslashreplace")
        for name, value in fields.items()
    }


def read_log(store: Store, cursor: Cursor) -> tuple[list[LogEntry], int, int]:
    """Return some entries after the cursor, the log's head, and its published position."""
    head, published, found = store.run("read_log", cursor=cursor)
    entries = [
        LogEntry(position, chain.decode(), total, _decode_content(content))
        for position, chain, total, content in found
    ]
    return entries, head, published


def append_change(store: Store, change: Change, *, first_after: int | None = None) -> None:
    """With `first_after`, start the log with it, unless another worker has just done so."""
    store.run(
        "change",
        encode_content(change),
        kind=change.__struct_config__.tag,
        snapshot=change.snapshot if isinstance(change, Load) else False,
        first_after=False if first_after is None else first_after,
        epoch=secrets.token_hex(20),
    )

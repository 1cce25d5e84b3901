"""The log of lessons. A model is a function of a snapshot and the entries after it."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from smsfilter.config.errors import NewerFormatError
from smsfilter.store.learning import migrations
from smsfilter.store.learning.lessons import LOG_VERSION, Change, Configure, Lessons, Load, Regraded
from smsfilter.store.messages.records import RecordWrites
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store, decoded

Content = Lessons | Regraded | Change


class Cursor(NamedTuple):
    """How far a worker has applied the log, with a hash that identifies the log it applied."""

    position: int
    chain: str
    skips: int


class LogEntry(NamedTuple):
    """An entry of the log, and its place there."""

    position: int
    chain: str
    total: int  # Steps in the log up to and including this entry.
    content: Content


class LogState(Struct):
    """How far the log is written and published."""

    epoch: str = ""
    head: int = 0
    chain: str = ""
    published: int = 0
    # The position of the last entry that replaced the model. Earlier entries no longer affect it.
    replaced_at: int = 0
    skips: int = 0


encode_content = msgspec.msgpack.Encoder().encode
_DECODERS: dict[str, Callable[[bytes], Content]] = {
    "1": migrations.from_version_1,
    "3": migrations.from_version_3,
    str(LOG_VERSION): msgspec.msgpack.Decoder(Content).decode,
}


def read_state(store: Store) -> LogState:
    fields = store.redis.hgetall(store.keys.state)
    return msgspec.convert(decoded(fields), LogState, strict=False)


def read_log(store: Store, cursor: Cursor) -> tuple[list[LogEntry], int, int]:
    """Return some entries after the cursor, the log's head, and its published position."""
    head, published, found = read_log_page(store, cursor=cursor)
    entries = [
        LogEntry(position, chain, total, decode_content(version, content))
        for position, chain, total, version, content in found
    ]
    return entries, head, published


def decode_content(version: str, content: bytes) -> Content:
    """Decode a log entry, or raise NewerFormatError if this release does not understand it.

    Skipping such an entry would make this worker's model differ from the others'.
    """
    if version not in _DECODERS:
        raise NewerFormatError(f"the log has an entry of version {version}")
    try:
        return _DECODERS[version](content)
    except msgspec.DecodeError:
        raise NewerFormatError("the log has a new kind of entry") from None


def log_change(
    store: Store, change: Change, *, first_after: int | None = None, seen: int | None = None
) -> bool:
    """Append a change to the log, and return whether it was appended.

    With `first_after`, the change starts the log, unless the log has been started already. New
    settings are refused if other settings have been logged after the position `seen`.
    """
    return append_change(
        store,
        content=encode_content(change),
        kind=str(change.__struct_config__.tag),
        snapshot=change.snapshot if isinstance(change, Load) else None,
        limits=change.settings.limits() if isinstance(change, Configure) else None,
        seen=seen,
        first_after=first_after,
        epoch=secrets.token_hex(20),
    )


@script
def read_log_page(
    store: Store, *, cursor: Cursor
) -> tuple[int, int, list[tuple[int, str, int, str, bytes]]]:
    """Return the head, the published position, and the next entries as they are stored."""


@script
def append_change(
    store: Store,
    *,
    content: bytes,
    kind: str,
    snapshot: str | None,
    limits: dict[str, float] | None,
    seen: int | None,
    first_after: int | None,
    epoch: str,
) -> bool:
    """Append an encoded change."""


@script
def skip_step(
    store: Store,
    *,
    position: int,
    index: int,
    record: RecordWrites,
    deletes_record: bool,
    letter: list[str],
    reason: str,
) -> None:
    """Make a step of the log a dead letter, and replace its message's record or delete it."""

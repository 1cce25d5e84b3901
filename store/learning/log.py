"""Read and append to the log of lessons in Redis.

A worker gets the current model by loading a snapshot and applying the log entries after it.
"""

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
    """The position up to which a worker has applied the log.

    `chain` is a hash of the log up to that position, which reveals if the log has been rewritten.
    """

    position: int
    chain: str
    skips: int


class LogEntry(NamedTuple):
    """A decoded entry of the log, with its position in the log."""

    position: int
    chain: str
    # `total` is the number of steps in the whole log, up to and including this entry.
    total: int
    content: Content


class LogState(Struct):
    """The state of the log, such as the positions of its newest and its last published entry."""

    epoch: str = ""
    head: int = 0
    chain: str = ""
    published: int = 0
    # `replaced_at` is the log position of the last reset, import or rollback. The entries before
    # that position have no effect on the current model.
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
    """Return the next page of log entries after `cursor`, and two log positions.

    The positions are those of the newest entry and of the last published entry.
    """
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
    """Append a reset, a load, a rebuild or new shared settings to the log.

    To start a new log, pass `first_after`: the change becomes the first entry, at the position
    after `first_after`. If a log exists already, such a call does nothing.

    With new settings, pass `seen`, the last log position that the caller has read. If other
    settings have been logged since then, append nothing and return False. Otherwise return True.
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
    """Return the log's newest position, its last published position, and a page of entries.

    The entries are those that follow `cursor`, and are not decoded.
    """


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
    """Append an encoded reset, load, rebuild or change of settings to the log. See `log_change`."""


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
    """Mark a logged step that crashes workers as skipped, and add it to the dead letters.

    The record of the step's message is also updated or deleted. Otherwise, if an operator requeued
    the dead letter, workers would ignore it as a duplicate.
    """

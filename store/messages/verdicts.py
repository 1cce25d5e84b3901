"""Read the verdict stream, outside any consumer group."""

from typing import Any

from msgspec import convert

from smsfilter.store.messages.entries import Verdict
from smsfilter.store.server.connection import Store, decoded

_PAGE = 1000


def read_verdicts(store: Store, after: str, wait_ms: int | None) -> tuple[list[Verdict], str]:
    """Return the verdicts after the stream id `after`, and the id to pass as `after` next time."""
    reply: Any = store.redis.xread({store.keys.verdicts: after}, _PAGE, wait_ms)
    if not reply:
        return [], after
    entries = reply[0][1]
    found = [convert(decoded(fields), Verdict, strict=False) for _, fields in entries]
    return found, entries[-1][0].decode()


def position_before_last(store: Store, count: int) -> str:
    newest: Any = store.redis.xrevrange(store.keys.verdicts, count=count + 1)
    return newest[-1][0].decode() if len(newest) > count else "0-0"

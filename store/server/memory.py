"""Whether Redis is out of memory, and why. `lua/lib/fitting.lua` keeps retention within it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import json
from redis.exceptions import OutOfMemoryError

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store, decoded

Cause = Literal["backlog", "unread", "others", "model", "retention", "unknown"]
Parts = dict[Cause, float]  # Estimated bytes. Where INFO is forbidden, "others" is missing.

# Waiting entries are reported as the cause once they reach both this share of the memory and this
# size, since they have then used up the headroom.
_WAITING_SHARE, _WAITING_BYTES = 0.15, 500_000
_HOLDERS: dict[Cause, str] = {
    "backlog": "messages that wait for a worker",
    "unread": "entries that a consumer group has not read",
    "others": "keys outside this namespace, and Redis's own buffers",
    "model": "the model's snapshots and log",
    "retention": "records and what else retention keeps",
}
_REMEDIES: dict[Cause, str] = {
    "backlog": "The backlog has filled it: start or add workers.",
    "unread": "Consumer group {groups} is not reading: start its consumer, or remove it with "
    "XGROUP DESTROY.",
    "others": "Other data has filled it: delete some, or raise maxmemory.",
    "model": "It is too small for the model: raise maxmemory.",
    "retention": "A running worker drops old records to make room. If it stays full, raise "
    "maxmemory.",
    "unknown": "The cause is no backlog and no consumer group, and INFO is forbidden: look for "
    "other data on the server, or raise maxmemory.",
}


@dataclass(frozen=True)
class OutOfMemory:
    """Why Redis refuses messages: as one word, and for people."""

    cause: Cause
    description: str

    @classmethod
    def of(cls, parts: Parts, groups: Sequence[str]) -> "OutOfMemory":
        """Explain a full server. `groups` are the consumer groups that are behind, worst first."""
        cause = _cause(parts)
        remedy = _REMEDIES[cause].format(groups=", ".join(groups[:3]))
        sizes = "; ".join(
            f"{size / 2**20:,.1f} MB of {_HOLDERS[part]}"
            for part, size in sorted(parts.items(), key=lambda pair: -pair[1])
            if size >= 2**20 / 10
        )
        words = f"Redis is out of memory (maxmemory), so new messages are not filtered. {remedy}"
        return cls(cause, f"{words} It holds about {sizes}." if sizes else words)


def _cause(parts: Parts) -> Cause:
    waiting: Cause = "backlog" if parts["backlog"] >= parts["unread"] else "unread"
    if parts[waiting] >= max(_WAITING_BYTES, _WAITING_SHARE * sum(parts.values())):
        return waiting
    return max(parts, key=parts.__getitem__) if "others" in parts else "unknown"


class MemoryState(NamedTuple):
    """What scripts have noted of the server's memory."""

    # The server's memory limit or, where INFO is forbidden, the room that it was found to have.
    max_bytes: float | None
    # The bytes that retention may use in all. It is None until memory has been short.
    fit_to: float | None
    parts: Parts | None  # What takes the memory up, while it is full.


def read_memory(store: Store) -> MemoryState:
    found = decoded(store.redis.hgetall(store.keys.memory))
    return MemoryState(
        float(found.get("max_bytes") or found.get("fit_to", 0)) or None,
        float(found.get("fit_to", 0)) or None,
        json.decode(found["parts"], type=Parts) if "parts" in found else None,
    )


def sure_record_bytes(store: Store) -> float:
    """Return how many bytes of records are kept even when memory is short.

    See `least_records` in the Lua scripts.
    """
    max_bytes = read_memory(store).max_bytes
    return max(2**20, min(max_bytes / 10, 50 * 2**20)) if max_bytes else math.inf


def check_room(store: Store) -> None:
    """Find out whether Redis would refuse a message, and note it if so. This needs no INFO."""
    try:
        try_write(store)
    except OutOfMemoryError:
        note_refusal(store)


@script
def try_write(store: Store) -> None:
    """Raise OutOfMemoryError if Redis would refuse a write. Nothing is written."""


@script
def note_refusal(store: Store) -> None:
    """Note that Redis has just refused a write for lack of memory."""

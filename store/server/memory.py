"""Find out whether Redis is out of memory, and explain why.

Deleting old records to stay within the memory limit is done in `lua/lib/fitting.lua`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import json
from redis.exceptions import OutOfMemoryError

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store, decoded

Cause = Literal["backlog", "unread", "others", "model", "retention", "unknown"]
# `Parts` maps each use of Redis's memory to its estimated size in bytes. The key "others" (data
# outside this namespace) is missing if the server forbids the INFO command.
Parts = dict[Cause, float]

# When Redis is full, unread stream entries are named as the cause if they take at least the
# fraction `_WAITING_SHARE` of the used memory, and at least `_WAITING_BYTES` bytes. They need not
# be the largest use. The filter keeps some memory free for unread entries, by deleting old records,
# and at this size the entries have used up that reserve.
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
    """Says why Redis is out of memory, as a one-word `cause` and a readable `description`."""

    cause: Cause
    description: str

    @classmethod
    def of(cls, parts: Parts, groups: Sequence[str]) -> "OutOfMemory":
        """Work out why Redis is full from `parts`, the estimated bytes of each use of its memory.

        `groups` names the consumer groups that are behind, the furthest behind first.
        """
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
    """Holds the facts about Redis's memory that the Lua scripts have recorded in `{sms}:memory`."""

    # `max_bytes` is Redis's memory limit. If the server forbids the INFO command, the limit is
    # estimated from how much was stored when Redis refused a write.
    max_bytes: float | None
    # Once Redis has run short of memory, data such as campaigns and dead letters is capped, each
    # kind at a fixed fraction of a total. `fit_to` is that total in bytes, or None if there has
    # been no recent shortage. Records are not capped in this way.
    fit_to: float | None
    # `parts` has the estimated bytes of each use of Redis's memory. It is None unless Redis is
    # full.
    parts: Parts | None


def read_memory(store: Store) -> MemoryState:
    found = decoded(store.redis.hgetall(store.keys.memory))
    return MemoryState(
        float(found.get("max_bytes") or found.get("fit_to", 0)) or None,
        float(found.get("fit_to", 0)) or None,
        json.decode(found["parts"], type=Parts) if "parts" in found else None,
    )


def sure_record_bytes(store: Store) -> float:
    """Return how many bytes of records are always kept, even when Redis is short of memory.

    The formula must match `least_records` in `lua/lib/fitting.lua`.
    """
    max_bytes = read_memory(store).max_bytes
    return max(2**20, min(max_bytes / 10, 50 * 2**20)) if max_bytes else math.inf


def check_room(store: Store) -> None:
    """Test whether Redis is too full to accept a message, and if so record that in Redis.

    The test is a trial write, so it also works on servers that forbid the INFO command.
    """
    try:
        try_write(store)
    except OutOfMemoryError:
        note_refusal(store)


@script
def try_write(store: Store) -> None:
    """Raise OutOfMemoryError if Redis would refuse a write. Nothing is written."""


@script
def note_refusal(store: Store) -> None:
    """Record in Redis that the server has just refused a write for lack of memory."""

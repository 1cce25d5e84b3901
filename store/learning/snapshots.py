"""Read and write the model's snapshots in Redis.

A writer takes a lease (a lock that expires), and writes the snapshot in chunks. Only then does it
write the manifest, which has the snapshot's size and checksum. Readers find a snapshot by its
manifest, so they never see a half-written one.
"""

import hashlib
import math
import secrets
import time
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import accumulate

import msgspec

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.learning.log import Cursor
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store
from smsfilter.store.server.memory import read_memory

# Snapshots are written in small chunks with pauses between them, because one large write stalls a
# durable Redis for hundreds of milliseconds.
_CHUNK_BYTES = 512 * 1024
_PAUSE_S = 0.005
_LEASE_MS = 10_000

ROUTINE = "routine"
_HOUR_S, _DAY_S = 3600, 24 * 3600
_MAX_AGE_S = 7 * _DAY_S
# Once Redis has run short of memory, snapshots are limited to the fraction `_MEMORY_SHARE` of
# Redis's memory. The few that must always be kept may exceed that limit.
_MEMORY_SHARE = 0.15


class CorruptSnapshotError(SmsFilterError):
    """Raised when a snapshot or a model file is missing or damaged, and so cannot be loaded."""


class Manifest(msgspec.Struct, frozen=True):
    """The metadata of a snapshot, such as its name, size and checksum."""

    name: str
    created_at: float
    reason: str
    lessons: int
    size: int
    sha256: str
    # `position` is the log position at which the snapshot was taken, and `chain` is the log's hash
    # at that position. Both are None for an imported model.
    position: int | None = None
    chain: str | None = None


def list_snapshots(store: Store) -> list[Manifest]:
    """Return the snapshots' manifests, newest first, skipping any that cannot be decoded."""
    manifests = []
    for stored in store.redis.hvals(store.keys.snapshots):
        try:
            manifests.append(msgspec.json.decode(stored, type=Manifest))
        except msgspec.DecodeError:
            continue
    return sorted(manifests, key=lambda manifest: manifest.created_at, reverse=True)


def read_snapshot(store: Store, name: str) -> bytes:
    manifest = next((found for found in list_snapshots(store) if found.name == name), None)
    if manifest is None:
        raise CorruptSnapshotError(f"there is no snapshot {name}; see `smsfilter model snapshots`")
    chunks = (
        store.redis.hget(store.keys.chunks, f"{name} {start // _CHUNK_BYTES}")
        for start in range(0, manifest.size, _CHUNK_BYTES)
    )
    data = b"".join(chunk for chunk in chunks if isinstance(chunk, bytes))
    if hashlib.sha256(data).hexdigest() != manifest.sha256:
        raise CorruptSnapshotError(f"snapshot {name} is corrupt: its checksum does not match")
    return data


class SnapshotLease:
    """A lock that lets its holder write one snapshot. The lock expires if the holder dies."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._created_at = server_time(store)
        stamp = datetime.fromtimestamp(self._created_at, UTC)
        self.name = f"{stamp:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"

    def acquire(self) -> bool:
        return self._write_chunk(None, b"")

    def write(
        self,
        data: bytes,
        cursor: Cursor | None,
        lessons: int,
        reason: str,
        spare: Collection[str] = (),
    ) -> Manifest | None:
        """Store a snapshot and delete old ones, except those named in `spare`.

        Return the new manifest, or None if the lease was lost.
        """
        for index, start in enumerate(range(0, len(data), _CHUNK_BYTES)):
            if not self._write_chunk(index, data[start : start + _CHUNK_BYTES]):
                return None
            time.sleep(_PAUSE_S)

        position, chain = cursor[:2] if cursor else (None, None)
        checksum = hashlib.sha256(data).hexdigest()
        created_at = server_time(self._store)
        new = Manifest(self.name, created_at, reason, lessons, len(data), checksum, position, chain)
        manifests = [new, *list_snapshots(self._store)]
        starts = [found.position or 0 for found in _starting_points(manifests)]
        fit_to = read_memory(self._store).fit_to or math.inf
        kept = worth_keeping(manifests, _MEMORY_SHARE * fit_to) | {*spare}
        committed = finish_snapshot(
            self._store,
            name=self.name,
            manifest=msgspec.json.encode(new).decode(),
            cursor=cursor,
            drop=list({found.name for found in manifests} - kept),
            trim_to=min(starts) if len(starts) > 1 else 0,
        )
        return new if committed else None

    def _write_chunk(self, index: int | None, chunk: bytes) -> bool:
        return write_chunk(
            self._store, name=self.name, index=index, chunk=chunk, lease_ms=_LEASE_MS
        )


@script
def write_chunk(store: Store, *, name: str, index: int | None, chunk: bytes, lease_ms: int) -> bool:
    """Take or renew the lock on writing snapshots, and store `chunk` if `index` is given.

    Return False if another writer has the lock.
    """


@script
def finish_snapshot(
    store: Store, *, name: str, manifest: str, cursor: Cursor | None, drop: list[str], trim_to: int
) -> bool:
    """Complete a snapshot: write its manifest, delete old snapshots and trim the start of the log.

    Return False if the caller no longer holds the lock on writing snapshots.
    """


def worth_keeping(manifests: list[Manifest], most_bytes: float = math.inf) -> set[str]:
    """Return the names of the snapshots to keep. The manifests must be sorted newest first.

    The two newest snapshots that a worker can start from are always kept. So is the snapshot from
    the latest reset, rebuild, rollback or import, for a week. A few more, spaced out in time, are
    kept for rollbacks if they fit in `most_bytes`.
    """
    recent = [old for old in manifests if manifests[0].created_at - old.created_at < _MAX_AGE_S]
    of_changes = [old for old in recent if old.reason != ROUTINE][:3]
    needed = _starting_points(manifests) + of_changes[:1]
    kept = needed + of_changes
    for span_s, spans in ((_HOUR_S, 2), (_DAY_S, 3)):
        first_of_span = {old.created_at // span_s: old for old in recent}
        kept += list(first_of_span.values())[:spans]
    kept = [*dict.fromkeys(kept)]
    totals = accumulate(manifest.size for manifest in kept)
    fitting = [one for one, total in zip(kept, totals, strict=True) if total <= most_bytes]
    return {manifest.name for manifest in needed + fitting}


def _starting_points(manifests: list[Manifest]) -> list[Manifest]:
    """Return the two newest snapshots that have a log position.

    A worker starts from the second if the newest is corrupt.
    """
    return [manifest for manifest in manifests if manifest.position is not None][:2]


def server_time(store: Store) -> float:
    seconds, microseconds = store.redis.time()
    return seconds + microseconds / 1e6

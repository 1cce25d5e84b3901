"""Get entries safely into the stream: through a full backlog, lost replies and failovers."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from redis import Redis

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.backoff import Backoff
from smsfilter.store.connection import LOGIN_ERRORS, REDIS_ERRORS, RedisUnavailableError, Store
from smsfilter.store.entries import Entry, entry_fields
from smsfilter.store.queue import add_entries

_FIRST_DELAY_S, _MAX_DELAY_S = 0.01, 0.5
_REPLICA_WAIT_MS = 1000
_RECOUNT_REPLICAS_S = 5


class BackloggedError(SmsFilterError):
    """Unfinished work has reached `max_backlog`, and nobody is working it off."""


class Offer(NamedTuple):
    """What came of one try to send some entries."""

    written: list[str]  # The stream ids of as many entries as there was room for.
    is_confirmed: bool  # A replica has them too, or there is none.
    obstacle: str  # Why that is not all of them, if it is not.


class Sender:
    """Adds entries to the input. `on_wait` is told the obstacle whenever it has to wait."""

    def __init__(self, store: Store, on_wait: Callable[[str], None] = lambda _: None) -> None:
        self._store = store
        self._on_wait = on_wait
        self._has_connected = False
        self._replicas, self._counted_at = 0, 0.0
        self._counted_on: Redis | None = None

    def send(self, entries: Sequence[Entry]) -> list[str]:
        """Send until all are confirmed, and return their stream ids. Repeats are harmless."""
        written: list[str] = []
        backoff = Backoff(_FIRST_DELAY_S, _MAX_DELAY_S, self._store.settings.send_timeout_s)
        while len(written) < len(entries):
            with self._store.plain_errors():
                try:
                    accepted, is_confirmed, obstacle = self.offer(entries[len(written) :])
                except REDIS_ERRORS as error:
                    # A wrong URL should fail at once; a failover is worth waiting for.
                    is_hopeless = isinstance(error, LOGIN_ERRORS) or not self._has_connected
                    if is_hopeless or backoff.is_over:
                        raise
                    accepted, is_confirmed, obstacle = [], False, self._store.describe(error)
            if not is_confirmed:
                self._store.disconnect()  # This may no longer be the primary.
            if accepted and is_confirmed:
                written += accepted
                backoff.restart()
            elif backoff.is_over:
                raise (BackloggedError if is_confirmed else RedisUnavailableError)(obstacle)
            else:
                self._on_wait(obstacle)
                backoff.wait()
        return written

    def offer(self, entries: Sequence[Entry], replica_wait_ms: int = _REPLICA_WAIT_MS) -> Offer:
        """Try once."""
        limit = self._store.settings.max_backlog
        fields, redis = [*map(entry_fields, entries)], self._store.redis
        self._has_connected = True
        has_replicas = self._count_replicas(redis) > 0
        with add_entries.start(self._store, entries=fields, max_backlog=limit) as call:
            ids, stream, group = call.reply()
            is_confirmed = not has_replicas or call.wait_for_replica(replica_wait_ms)
        obstacle = (
            f"the backlog has reached max_backlog ({limit:,}): consumer group "
            f"{group.decode(errors='replace')!r} is behind on {stream}"
            if is_confirmed
            else f"no replica of {self._store.address.name} confirmed the write"
        )
        return Offer(ids, is_confirmed, obstacle)

    def _count_replicas(self, redis: Redis) -> int:
        if (
            redis is not self._counted_on
            or time.monotonic() - self._counted_at > _RECOUNT_REPLICAS_S
        ):
            replicas = [
                found for found in redis.info("replication").values() if isinstance(found, dict)
            ]
            self._replicas = sum(replica.get("state") == "online" for replica in replicas)
            self._counted_on, self._counted_at = redis, time.monotonic()
        return self._replicas

"""Get entries safely into the stream: through a full backlog, lost replies and failovers."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from redis import Redis

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.message import stream_fields
from smsfilter.store.connection import LOGIN_ERRORS, REDIS_ERRORS, RedisUnavailableError, Store
from smsfilter.store.entries import Entry
from smsfilter.store.scripts import script_call

_FIRST_DELAY_S, _MAX_DELAY_S = 0.01, 0.5
_REPLICA_WAIT_MS = 1000
_RECOUNT_REPLICAS_S = 5


class BackloggedError(SmsFilterError):
    """Unfinished work has reached `max_backlog`, and nobody is working it off."""


class Offer(NamedTuple):
    written: list[str]  # The stream ids of as many entries as there was room for.
    is_confirmed: bool  # A replica has them too, or there is none.
    obstacle: str  # Why that is not all of them, if it is not.


class Sender:
    def __init__(self, store: Store, on_wait: Callable[[str], None] = lambda _: None) -> None:
        self._store = store
        self._on_wait = on_wait
        self._has_connected = False
        self._replicas, self._counted_at = 0, 0.0
        self._counted_on: Redis | None = None

    def send(self, entries: Sequence[Entry]) -> list[str]:
        """Return their stream ids. Every entry has its message's id, so sending twice is safe."""
        written: list[str] = []
        timeout_s, delay_s = self._store.settings.send_timeout_s, _FIRST_DELAY_S
        deadline = time.monotonic() + timeout_s
        while len(written) < len(entries):
            with self._store.plain_errors():
                try:
                    accepted, is_confirmed, obstacle = self.offer(entries[len(written) :])
                except REDIS_ERRORS as error:
                    # A wrong URL should fail at once; a failover is worth waiting for.
                    is_hopeless = isinstance(error, LOGIN_ERRORS) or not self._has_connected
                    if is_hopeless or time.monotonic() >= deadline:
                        raise
                    accepted, is_confirmed, obstacle = [], False, self._store.describe(error)
            if not is_confirmed:
                self._store.disconnect()  # This may no longer be the primary.
            if accepted and is_confirmed:
                written += accepted
                deadline, delay_s = time.monotonic() + timeout_s, _FIRST_DELAY_S
            elif time.monotonic() >= deadline:
                raise (BackloggedError if is_confirmed else RedisUnavailableError)(obstacle)
            else:
                self._on_wait(obstacle)
                time.sleep(delay_s)
                delay_s = min(2 * delay_s, _MAX_DELAY_S)
        return written

    def offer(self, entries: Sequence[Entry], replica_wait_ms: int = _REPLICA_WAIT_MS) -> Offer:
        """Try once."""
        limit = self._store.settings.max_backlog
        call = script_call("send", entries=[*map(stream_fields, entries)], max_backlog=limit)
        redis = self._store.redis
        self._has_connected = is_confirmed = True
        if self._count_replicas(redis):
            with redis.client() as connection:  # WAIT covers only its own connection's writes.
                ids, stream, group = self._store.send(call, on=connection)
                is_confirmed = bool(connection.wait(1, replica_wait_ms))
        else:
            ids, stream, group = self._store.send(call)
        obstacle = (
            f"the backlog has reached max_backlog ({limit:,}): consumer group "
            f"{group.decode(errors='replace')!r} is behind on {stream.decode()}"
            if is_confirmed
            else f"no replica of {self._store.address.name} confirmed the write"
        )
        return Offer([entry_id.decode() for entry_id in ids], is_confirmed, obstacle)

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

"""Which workers are live: their heartbeats, and the subscriptions that end when they die."""

from typing import Any, NamedTuple

from redis.client import PubSub
from redis.exceptions import ResponseError

from smsfilter.store.keys import SILENT_MS
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import REDIS_ERRORS, Store

_REPLY_WAIT_S = 5


class Beat(NamedTuple):
    """What a heartbeat found."""

    backlog: int
    has_more_to_drop: bool  # Memory is short, and one script could not free enough.
    is_retention_shortened: bool
    is_memory_full: bool


class Presence:
    """A worker's subscription to a channel of its own, on which it gets probes.

    Redis drops it the moment the process dies, so `take_over` can tell a dead worker from a busy
    one. Where an ACL forbids it, a worker is gone only once its heartbeat has expired.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._channel = channel_of(store, name)
        self._subscription: PubSub | None = None
        self.is_allowed = True

    def renew(self) -> None:
        """Subscribe on a new connection, and only then drop the old one."""
        subscription = self._store.redis.pubsub()
        try:
            subscription.subscribe(self._channel)
            subscription.get_message(timeout=_REPLY_WAIT_S)
            self.is_allowed = True
        except ResponseError:
            self.is_allowed = False
        finally:
            self.close()
            self._subscription = subscription

    def next_probe(self) -> bytes | None:
        """Return a message that waits on the channel, if one does."""
        try:
            found = self._subscription.get_message() if self._subscription else None
        # The next `take_over` notices that the subscription is gone, and it is then renewed.
        except REDIS_ERRORS:
            self.close()
            return None
        return found["data"] if found and found["type"] == "message" else None

    def close(self) -> None:
        if self._subscription:
            self._subscription.close()
            self._subscription = None


def channel_of(store: Store, name: str) -> str:
    return f"{store.keys.workers}:{name}"


def live_workers(store: Store) -> list[str]:
    """Return the names of the workers with a recent heartbeat. Each starts with a host name."""
    seconds, _ = store.redis.time()
    names: Any = store.redis.zrangebyscore(store.keys.workers, 1000 * seconds - SILENT_MS, "+inf")
    return [name.decode() for name in names]


@script
def has_live_worker(store: Store) -> bool:
    """Say whether some worker has been heard lately, and has not died since."""


@script
def heartbeat(store: Store, *, consumer: str, leaving: bool, configured: str) -> Beat:
    """Say that a worker is live or leaving, and apply retention."""

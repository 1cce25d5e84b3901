"""Track which workers are live, by their heartbeats and by their Pub/Sub subscriptions."""

from typing import Any, NamedTuple

from redis.client import PubSub
from redis.exceptions import ResponseError

from smsfilter.store.keys import SILENT_MS
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import REDIS_ERRORS, Store

_REPLY_WAIT_S = 5


class Beat(NamedTuple):
    """Holds the reply to a heartbeat: the size of the backlog, and the state of Redis's memory."""

    backlog: int
    # `has_more_to_drop` is True if Redis is short of memory, and one heartbeat could not delete
    # enough old records.
    has_more_to_drop: bool
    is_retention_shortened: bool
    is_memory_full: bool


class Presence:
    """Keeps a worker subscribed to its own Pub/Sub channel, on which the worker receives probes.

    Redis drops the subscription as soon as the process dies, so the `take_over` script can tell a
    dead worker from a busy worker. If an ACL forbids subscribing, a worker counts as dead only once
    its heartbeat has expired.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._channel = channel_of(store, name)
        self._subscription: PubSub | None = None
        self.is_allowed = True

    def renew(self) -> None:
        """Subscribe to the worker's channel on a new connection, then close the old subscription.

        The two subscriptions overlap, because a worker that had none, even for a moment, would look
        dead to the other workers.
        """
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
        """Return the next probe that is waiting on the worker's channel, or None. Do not block."""
        try:
            found = self._subscription.get_message() if self._subscription else None
        # After a Redis error, close the subscription and do not raise. The worker regularly runs
        # the `take_over` script, whose reply says that the subscription is gone, and the worker
        # then subscribes again.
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
    """Return the names of the workers with a recent heartbeat. Names start with the host name."""
    seconds, _ = store.redis.time()
    names: Any = store.redis.zrangebyscore(store.keys.workers, 1000 * seconds - SILENT_MS, "+inf")
    return [name.decode() for name in names]


@script
def has_live_worker(store: Store) -> bool:
    """Return whether any worker has sent a heartbeat recently, and has not died since."""


@script
def heartbeat(store: Store, *, consumer: str, leaving: bool, configured: str) -> Beat:
    """Record in Redis that a worker is live (or is exiting), and delete data past its retention."""

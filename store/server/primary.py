"""Find the primary Redis server that holds a namespace, and check that it is safe to use.

All of a namespace's keys are in one hash slot, and so on one server. Sentinel or Cluster is only
asked which server that is. After that, a plain connection to the server is used. After any error,
the server is looked up again.
"""

import time
from collections.abc import Callable
from typing import Any

from redis import Redis, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.server.address import Address
from smsfilter.store.server.cluster import has_replica, node_of_key
from smsfilter.store.server.sentinels import NoPrimaryError, Sentinels

MINIMUM_VERSION = 7
_CLIENT: dict[str, Any] = {
    "protocol": 2,
    # redis-py's own retries are turned off, because a retry could apply a write twice.
    "retry": Retry(NoBackoff(), 0),
    "socket_timeout": 5,
    # The number of connections is in effect unlimited, because each thread that is calling Redis
    # needs its own connection, and redis-py's default limit is only 100.
    "max_connections": 2**20,
}
_CONNECT_TIMEOUT: dict[str, Any] = {"socket_connect_timeout": 2}
_RECOUNT_S, _LONG_AGO_S = 1, 3
_ALL_REPLICAS, _STRAGGLER_MS = 1000, 50


class Primary:
    """Connects to a namespace's primary Redis, and checks that writes to it are replicated."""

    def __init__(self, address: Address, key: str, sentinels: Sentinels | None) -> None:
        options = self._options = _CLIENT | _CONNECT_TIMEOUT | address.options
        self._sentinels = sentinels
        if sentinels:
            self._node = sentinels.primary()
        elif address.is_cluster:
            self._node = node_of_key(address.nodes, options, key)
        else:
            self._node = address.nodes[0] if address.nodes else ("", 0)

        self.redis = Redis(*self._node, **options)
        try:
            info = self._info()
        except (exceptions.ConnectionError, exceptions.TimeoutError) as error:
            is_expected = sentinels or isinstance(error, exceptions.BusyLoadingError)
            if is_expected and not isinstance(error, exceptions.AuthenticationError):
                raise NoPrimaryError(str(error)) from error
            raise
        if info.get("cluster_enabled") and not address.is_cluster:
            self.redis.close()
            self.redis = Redis(*node_of_key(address.nodes, options, key), **options)
            info = self._info()
        _refuse_unsafe(address, info)
        self._key, self._is_cluster = key, bool(info.get("cluster_enabled"))
        self._replicas: int | None = None
        self._counted_at = 0.0

    def count_replicas(self) -> int:
        """Return how many replicas are expected to receive a write. Call this before the write.

        Raise a ConnectionError if another server has become the primary.
        """
        known, age_s = self._replicas, time.monotonic() - self._counted_at
        if known is not None and age_s < _RECOUNT_S:
            return known
        replicas = self._count(known)
        # Check with the Sentinels that this server is still the primary. A replica that is promoted
        # drops out of the count, so later writes would not wait for it. Checking after the count,
        # rather than before, catches any promotion that the count reflects.
        if replicas != known or age_s > _LONG_AGO_S:
            self._ask_sentinels()
        self._replicas, self._counted_at = replicas, time.monotonic()
        return replicas

    def confirm(self, wait: Callable[[int, int], int], expected: int, timeout_ms: int) -> bool:
        """Wait for a write to be replicated, and return whether the write would survive a failover.

        `wait` must send WAIT on the connection that made the write. `expected` is what
        `count_replicas` returned before the write.

        Without Sentinel, one replica's confirmation is enough. Sentinel, however, can promote a
        replica that lags or is still syncing. So unless every replica promptly confirms the write,
        the Sentinels are asked whether this server is still the primary, and which replicas they
        could promote. The write is confirmed only when all of those replicas have it.
        """
        needed = min(1, expected)
        if sentinels := self._sentinels:
            prompt_ms = min(_STRAGGLER_MS, timeout_ms // 2)
            everyone = max(expected, len(sentinels.replicas))
            if expected and (_wait_if_allowed(wait, expected, prompt_ms) or 0) >= everyone:
                return True
            self._ask_sentinels()
            self._ask_replicas(sentinels)
            needed, timeout_ms = sentinels.replicas_needed, timeout_ms - prompt_ms
        confirmed = _wait_if_allowed(wait, needed, timeout_ms) if needed else None
        if confirmed is None or confirmed >= needed:
            return True
        self._replicas = None
        return False

    def _ask_sentinels(self) -> None:
        if self._sentinels and self._sentinels.primary() != self._node:
            raise exceptions.ConnectionError("Sentinel has chosen another primary")

    def _ask_replicas(self, sentinels: Sentinels) -> None:
        if sentinels.have_all_answered:
            return
        own_id = self._info("replication").get("master_replid")
        if own_id and sentinels.has_promoted(own_id, self._options):
            raise NoPrimaryError("a replica has been promoted, and no Sentinel says so yet")

    def _count(self, known: int | None) -> int:
        if info := self._info("replication"):
            # A backup by `redis-cli --rdb` is listed among the replicas too, with the port 0.
            replicas = [one for one in info.values() if isinstance(one, dict) and one.get("port")]
            online = sum(replica.get("state") == "online" for replica in replicas)
            if self._is_cluster and not online:
                # A cluster can promote a replica that is syncing or cut off, so wait for that one.
                return int(bool(replicas) or has_replica(self.redis, self._key))
            return online
        # If the server forbids INFO, count the replicas with WAIT, which sees only the replicas
        # that are up to date.
        if known is None:
            return _wait_if_allowed(self.redis.wait, _ALL_REPLICAS, _STRAGGLER_MS) or 0
        up_to_date = _wait_if_allowed(self.redis.wait, 0, 0)
        return 0 if up_to_date is None else max(known, up_to_date)

    def _info(self, *sections: str) -> dict[str, Any]:
        try:
            return self.redis.info(*sections)
        except exceptions.ResponseError as error:
            _raise_unless_forbidden(error)
            return {}


def sentinels_of(address: Address) -> Sentinels | None:
    if not address.service:
        return None
    options = _CLIENT | address.options | address.sentinel_login
    return Sentinels(address.nodes, address.service, options)


def _wait_if_allowed(wait: Callable[[int, int], int], replicas: int, timeout_ms: int) -> int | None:
    """Return how many replicas confirm a write in time, or None if the server forbids WAIT."""
    try:
        return wait(replicas, max(1, timeout_ms))  # With a timeout of 0, WAIT would never give up.
    except exceptions.ResponseError as error:
        _raise_unless_forbidden(error)
        return None


def _raise_unless_forbidden(error: exceptions.ResponseError) -> None:
    """Re-raise a Redis error, unless the error says that the command is forbidden or unknown.

    Those two errors are tolerated because managed Redis services forbid or remove some commands.
    """
    if not (isinstance(error, exceptions.NoPermissionError) or "unknown command" in str(error)):
        raise error


def _refuse_unsafe(address: Address, info: dict[str, Any]) -> None:
    version = str(info.get("redis_version", MINIMUM_VERSION))
    if int(version.split(".")[0]) < MINIMUM_VERSION:
        raise SmsFilterError(
            f"{address.name} is Redis {version}; smsfilter needs {MINIMUM_VERSION}.0 or later"
        )
    policy = info.get("maxmemory_policy", "")
    # Only the `allkeys` eviction policies are refused. The other policies never evict a key that
    # has no TTL, and none of smsfilter's keys has a TTL.
    if policy.startswith("allkeys"):
        raise SmsFilterError(
            f"{address.name} has maxmemory-policy {policy}, which can delete waiting messages; "
            "set it to noeviction"
        )

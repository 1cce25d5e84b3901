"""Find and check the one server that holds a namespace.

A namespace is a single hash slot, so Sentinel and Cluster only answer "which server?". After
that every topology is a plain connection, and after any error the question is asked again.
"""

import time
from collections.abc import Callable
from typing import Any

from redis import Redis, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.server.address import Address
from smsfilter.store.server.cluster import node_of_key
from smsfilter.store.server.sentinels import NoPrimaryError, Sentinels

MINIMUM_VERSION = 7
_CLIENT: dict[str, Any] = {
    "protocol": 2,
    "retry": Retry(NoBackoff(), 0),  # A client that retries by itself repeats writes.
    "socket_timeout": 5,
    # Each thread that is in a call needs a connection, and redis-py's default limit is 100.
    "max_connections": 2**20,
}
_CONNECT_TIMEOUT: dict[str, Any] = {"socket_connect_timeout": 2}
_RECOUNT_S, _LONG_AGO_S = 1, 3
_ALL_REPLICAS, _STRAGGLER_MS = 1000, 50


class Primary:
    """A connection to a namespace's server, which knows when a write there is safe."""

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
        self._replicas: int | None = None
        self._counted_at = 0.0

    def count_replicas(self) -> int:
        """Return how many replicas are online. Call this before a write.

        Raise a ConnectionError if another server has become the primary.
        """
        known, age_s = self._replicas, time.monotonic() - self._counted_at
        if known is not None and age_s < _RECOUNT_S:
            return known
        replicas = self._online_replicas(known)
        # Ask the Sentinels after counting, so that a replica that has just been promoted cannot go
        # unnoticed.
        if replicas != known or age_s > _LONG_AGO_S:
            self._ask_sentinels()
        self._replicas, self._counted_at = replicas, time.monotonic()
        return replicas

    def confirm(self, wait: Callable[[int, int], int], expected: int, timeout_ms: int) -> bool:
        """Return whether a write will outlive a failover. `wait` sends WAIT on its connection.

        `expected` is how many replicas are online. A promoted replica stops confirming, and one
        that was offline at that count can be promoted too. So the Sentinels are asked unless every
        replica that they know has confirmed.
        """
        confirmed = 0
        try:
            if expected and not (confirmed := wait(1, timeout_ms)):
                self._replicas = None
                return False
            if self._sentinels and confirmed < expected:
                confirmed = wait(expected, _STRAGGLER_MS)
        except exceptions.ResponseError as error:
            _raise_unless_forbidden(error)
        if self._sentinels and confirmed < max(1, expected, self._sentinels.replicas):
            self._ask_sentinels()
            self._ask_replicas(self._sentinels)
        return True

    def _ask_sentinels(self) -> None:
        if self._sentinels and self._sentinels.primary() != self._node:
            raise exceptions.ConnectionError("Sentinel has chosen another primary")

    def _ask_replicas(self, sentinels: Sentinels) -> None:
        if sentinels.have_all_answered:
            return
        own_id = self._info("replication").get("master_replid")
        if own_id and sentinels.has_promoted(own_id, self._options):
            raise NoPrimaryError("a replica has been promoted, and no Sentinel says so yet")

    def _online_replicas(self, known: int | None) -> int:
        if info := self._info("replication"):
            replicas = [found for found in info.values() if isinstance(found, dict)]
            return sum(replica.get("state") == "online" for replica in replicas)
        try:  # Without INFO, WAIT can count the replicas, but only those that are up to date.
            if known is None:
                return int(self.redis.execute_command("WAIT", _ALL_REPLICAS, _STRAGGLER_MS))
            return max(known, int(self.redis.execute_command("WAIT", 0, 0)))
        except exceptions.ResponseError as error:
            _raise_unless_forbidden(error)
            return 0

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


def _raise_unless_forbidden(error: exceptions.ResponseError) -> None:
    """Re-raise an error, unless it says that the command is forbidden or unknown.

    Managed servers forbid or remove some commands.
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
    # The other policies evict only keys with a TTL, and our keys have none.
    if policy.startswith("allkeys"):
        raise SmsFilterError(
            f"{address.name} has maxmemory-policy {policy}, which can delete waiting messages; "
            "set it to noeviction"
        )

"""Find and check the one server that holds a namespace.

A namespace is a single hash slot, so Sentinel and Cluster only answer "which server?". After
that every topology is a plain connection, and after any error the question is asked again.
"""

from typing import Any

from redis import Redis, RedisCluster, Sentinel
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.retry import Retry

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.address import Address

MINIMUM_VERSION = 7
_CLIENT: dict[str, Any] = {
    "protocol": 2,
    "retry": Retry(NoBackoff(), 0),  # A client that retries by itself repeats writes.
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
}


def connect_to_primary(address: Address, key: str) -> Redis:
    options = _CLIENT | address.options
    sentinel_login = {
        name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
    }
    if address.service:
        node = _ask_sentinels(address, options | sentinel_login)
    elif address.is_cluster:
        node = _ask_cluster(address, options, key)
    else:
        node = address.nodes[0] if address.nodes else ("", 0)

    redis = Redis(*node, **options)
    info = redis.info()
    if info.get("cluster_enabled") and not address.is_cluster:
        redis.close()
        redis = Redis(*_ask_cluster(address, options, key), **options)
        info = redis.info()
    _refuse_unsafe(address, info)
    return redis


def _ask_sentinels(address: Address, options: dict[str, Any]) -> tuple[str, int]:
    sentinel = Sentinel(address.nodes, sentinel_kwargs=options | {"db": 0})
    try:
        host, port = sentinel.discover_master(str(address.service))
    finally:
        for client in sentinel.sentinels:
            client.close()
    return host, port


def _ask_cluster(address: Address, options: dict[str, Any], key: str) -> tuple[str, int]:
    if options.get("db"):
        raise SmsFilterError("a Redis cluster has only database 0: take the number out of the URL")
    seeds = [ClusterNode(host, port) for host, port in address.nodes]
    options = {name: value for name, value in options.items() if name != "db"}
    with RedisCluster(startup_nodes=seeds, require_full_coverage=False, **options) as cluster:
        node = cluster.get_node_from_key(key)
    return node.host, node.port


def _refuse_unsafe(address: Address, info: dict[str, Any]) -> None:
    version = str(info["redis_version"])
    if int(version.split(".")[0]) < MINIMUM_VERSION:
        raise SmsFilterError(
            f"{address.name} is Redis {version}; smsfilter needs {MINIMUM_VERSION}.0 or later"
        )
    policy = info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction":
        raise SmsFilterError(
            f"{address.name} has maxmemory-policy {policy}, which can delete waiting messages; "
            "set it to noeviction"
        )

"""Ask a Redis cluster which node holds a key, and whether that node has a replica.

redis-py's cluster client is not used for this. It needs more permissions, and it reports any
refusal as "Cluster mode is not enabled".
"""

from typing import Any

from redis import Redis, exceptions
from redis.crc import key_slot

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.server.sentinels import Node, most_telling


def node_of_key(seeds: list[Node], options: dict[str, Any], key: str) -> Node:
    """Return the address of the cluster's primary node that holds `key`.

    The nodes in `seeds` are asked in turn, and the first answer is used.
    """
    if options.get("db"):
        raise SmsFilterError("a Redis cluster has only database 0: take the number out of the URL")
    failures: list[exceptions.RedisError] = []
    for seed in seeds:
        try:
            with Redis(*seed, **options) as client:
                (host, port, *_), *_ = _holders(client, key)
        except exceptions.RedisError as error:
            failures.append(error)
        else:
            # A cluster node that does not know its own address reports an empty host. The host of
            # the node that was asked is then used.
            return host.decode() if host else seed[0], port
    raise most_telling(failures)


def has_replica(client: Redis, key: str) -> bool:
    """Return whether the node that holds `key` has a replica that the cluster considers healthy."""
    return len(_holders(client, key)) > 1


def _holders(client: Redis, key: str) -> list[list[Any]]:
    """Return [host, port, ...] for each cluster node that stores `key`, the primary first."""
    slot = key_slot(key.encode())
    for first, last, *holders in client.execute_command("CLUSTER", "SLOTS"):
        if first <= slot <= last:
            return list(holders)
    raise exceptions.ConnectionError(f"no node of the cluster serves slot {slot}")

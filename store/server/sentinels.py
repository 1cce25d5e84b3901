"""Ask every Redis Sentinel which server is the primary, and which replicas could replace it.

Asking one Sentinel is not enough. In a planned failover, at first only the Sentinel that leads the
failover knows the new primary. The old primary accepts writes for about ten more seconds, and all
those writes are then lost.
"""

import time
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

from redis import Redis, exceptions

Node = tuple[str, int]
Answer = TypeVar("Answer")

_RIGHTS = "+sentinel|master +sentinel|get-master-addr-by-name +sentinel|sentinels +sentinel|slaves"
_TIMEOUT_S, _PASS_OVER_S = 0.5, 10
_TIMEOUTS = ("socket_timeout", "socket_connect_timeout")
# A Sentinel reports one of these `failover-state` values once it has promoted a replica.
_PROMOTED = ("reconf_slaves", "update_config")
# Sentinel does not promote a replica that has answered no PING for `_SILENT_MS`, or that has been
# cut off from the primary for `_CUT_OFF_TIMES` times its setting `down-after-milliseconds`.
_SILENT_MS, _CUT_OFF_TIMES = 5000, 10


class NoPrimaryError(exceptions.ConnectionError):
    """Raised when the URL is valid, but the primary is down, loading data or being replaced."""


def most_telling(failures: list[exceptions.RedisError]) -> exceptions.RedisError:
    """Choose which error to report when several Redis servers have failed to answer.

    Prefer a refused password or command, so that a server that is merely down does not hide a
    configuration problem. If there is no such error, return the last error.
    """
    refusals = (exceptions.AuthenticationError, exceptions.ResponseError)
    return next((error for error in failures if isinstance(error, refusals)), failures[-1])


class _Replica(NamedTuple):
    """Holds what one Sentinel knows of a replica."""

    node: Node
    is_up: bool  # Whether the replica has answered this Sentinel lately.
    is_following: bool  # Whether the replica is connected to the primary and has finished syncing.
    is_eligible: bool  # Whether the replica's priority and the age of its data allow a promotion.
    # Sentinel promotes the replica with the lowest `rank`: the lowest priority number, and then the
    # most data.
    rank: tuple[int, int]

    @classmethod
    def of(cls, state: dict[str, Any], replicas: Container[Node]) -> Self:
        """Build a `_Replica` from Sentinel's description of one replica."""
        longest_cut_off_ms = _CUT_OFF_TIMES * state["down-after-milliseconds"]
        # A replica that has missed a failover still has a working link, but to the old primary,
        # which is now among the `replicas`. Comparing the link with the primary's address would not
        # do, because a replica may know the primary by another host name.
        is_astray = (state["master-host"], state["master-port"]) in replicas
        return cls(
            (state["ip"], state["port"]),
            state["last-ok-ping-reply"] <= _SILENT_MS,
            state["master-link-status"] == "ok" and not is_astray,
            state["slave-priority"] > 0 and state["master-link-down-time"] <= longest_cut_off_ms,
            (state["slave-priority"], -state["slave-repl-offset"]),
        )


class _View(NamedTuple):
    """Holds what one Sentinel knows of the primary, the replicas and the other Sentinels."""

    epoch: int
    primary: Node
    is_down: bool
    quorum: int
    # `is_choosing` is True if this Sentinel has begun a failover, but has not promoted a replica
    # yet.
    is_choosing: bool
    replicas: list[_Replica]  # Every replica that this Sentinel knows, online or not.
    sentinels: int  # How many Sentinels this Sentinel knows, online or not, including itself.
    heard: int  # How many of those Sentinels have answered it lately, including itself.

    def replicas_needed(self) -> int:
        """Return how many replicas must have a write, for it to survive this Sentinel's failover.

        These are the replicas that follow the primary, and any other that Sentinel might choose
        over them. A follower that cannot be promoted counts too, because WAIT says only how many
        replicas have a write, and not which.
        """
        if 2 * self.heard < self.sentinels:
            # This Sentinel may be on the smaller side of a network partition. The other Sentinels
            # could then promote a replica that seems to be down from here.
            return len(self.replicas)
        up = [one for one in self.replicas if one.is_up]
        followers = [one for one in up if one.is_following]
        ranks = [one.rank for one in followers if one.is_eligible]
        cut_off = [one for one in up if one.is_eligible and not one.is_following]
        return len(followers) + sum(all(one.rank <= rank for rank in ranks) for one in cut_off)


class Sentinels:
    """Queries all the Sentinels of a service: those in the URL, and the others that they report."""

    def __init__(self, nodes: list[Node], service: str, options: dict[str, Any]) -> None:
        self._nodes, self._service = nodes, service
        self._options: dict[str, Any] = {"socket_connect_timeout": _TIMEOUT_S} | options
        self._options |= {"db": 0, "socket_timeout": self._options["socket_connect_timeout"]}
        self._clients: dict[Node, Redis] = {}
        self._failed_at: dict[Node, float] = {}
        # `replicas` has every replica, online or not, that the Sentinels knew of at the last call
        # of `primary()`. `replicas_needed` is how many of them a write had to reach at that time,
        # to survive a failover.
        self.replicas: set[Node] = set()
        self.replicas_needed = 0
        # Whether every Sentinel answered the last time that they were asked.
        self.have_all_answered = True

    def primary(self) -> Node:
        """Return the primary's address. Raise NoPrimaryError if it is down or is being replaced."""
        views = self._views()
        epoch = max(view.epoch for view in views)
        views = [view for view in views if view.epoch == epoch]
        newest = views[0]
        is_down = sum(view.is_down for view in views) >= min(newest.quorum, len(views))
        if is_down or any(view.is_choosing for view in views):
            raise NoPrimaryError("its primary is down, or a failover is under way")
        self.replicas = {one.node for view in views for one in view.replicas}
        self.replicas_needed = max(view.replicas_needed() for view in views)
        return newest.primary

    def has_promoted(self, replication_id: str, server_options: dict[str, Any]) -> bool:
        """Return whether a replica has replaced the primary that has this replication id.

        The replicas are asked directly, because an unreachable Sentinel may have promoted a replica
        without having told the other Sentinels yet.
        """
        options = server_options | dict.fromkeys(_TIMEOUTS, self._options["socket_timeout"])

        def has_taken_over(node: Node) -> bool:
            with Redis(*node, **options) as replica:
                info = replica.info("replication")
            return bool(info["role"] == "master" and info.get("master_replid2") == replication_id)

        return any(self._answers(self.replicas, has_taken_over, []))

    def _answers(
        self,
        nodes: Iterable[Node],
        ask: Callable[[Node], Answer],
        failures: list[exceptions.RedisError],
    ) -> Iterator[Answer]:
        """Ask each server in turn, yield the answers, and add any errors to `failures`.

        A server that timed out in the last ten seconds is skipped, because it would probably delay
        the caller again.
        """
        for node in nodes:
            if time.monotonic() - self._failed_at.get(node, -_PASS_OVER_S) < _PASS_OVER_S:
                continue
            try:
                yield ask(node)
            except exceptions.RedisError as error:
                failures.append(error)
                if isinstance(error, exceptions.TimeoutError):
                    self._failed_at[node] = time.monotonic()

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.connection_pool.disconnect(inuse_connections=False)

    def _views(self) -> list[_View]:
        nodes, views = list(self._nodes), []
        failures: list[exceptions.RedisError] = [exceptions.ConnectionError("no Sentinel answers")]
        for view, others in self._answers(nodes, self._ask, failures):
            views.append(view)
            # Add the Sentinels that this Sentinel knows to `nodes`, so that the loop asks them too.
            nodes += [other for other in others if other not in nodes]
        if not views:
            self._failed_at.clear()
            raise most_telling(failures)
        self.have_all_answered = len(views) >= max(view.sentinels for view in views)
        return views

    def _ask(self, node: Node) -> tuple[_View, list[Node]]:
        client = self._clients.get(node) or Redis(*node, **self._options)
        self._clients[node] = client
        # The four Sentinel commands are sent in one round trip, so that their answers describe the
        # same moment.
        with client.pipeline(transaction=False) as questions:
            questions.sentinel_master(self._service, return_responses=True)
            questions.sentinel_get_master_addr_by_name(self._service, return_responses=True)
            questions.sentinel_sentinels(self._service, return_responses=True)
            questions.sentinel_slaves(self._service)
            try:
                state, (host, port), others, replicas = questions.execute()
            except exceptions.NoPermissionError as error:
                raise exceptions.NoPermissionError(f"Sentinel's user needs {_RIGHTS}") from error
        is_promoted = state.get("failover-state") in _PROMOTED
        primary = host.decode(), port
        # During a failover, Sentinel still lists the promoted server among the replicas.
        by_node = {at: one for one in replicas if (at := (one["ip"], one["port"])) != primary}
        view = _View(
            int(state["config-epoch"]),
            primary,
            state["is_sdown"] and not is_promoted,
            int(state["quorum"]),
            "failover_in_progress" in state["flags"] and not is_promoted,
            [_Replica.of(one, by_node) for one in by_node.values()],
            1 + len(others),
            # Half the usual time is allowed, so that a partition shows in the Sentinels' silence
            # before the replicas behind it are taken to be down.
            1 + sum(other["last-ok-ping-reply"] <= _SILENT_MS / 2 for other in others),
        )
        return view, [(other["ip"], other["port"]) for other in others if not other["is_sdown"]]

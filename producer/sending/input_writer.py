"""Write entries to the input stream, retrying after a full backlog, a lost reply or a failover."""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple, TypeVar

from redis import exceptions

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import byte_limit
from smsfilter.store.messages.entries import Entry, entry_fields
from smsfilter.store.messages.queue import add_entries, add_forgets
from smsfilter.store.scripts import Call
from smsfilter.store.server.backoff import Backoff
from smsfilter.store.server.connection import (
    LOGIN_ERRORS,
    REDIS_ERRORS,
    RedisUnavailableError,
    Store,
)
from smsfilter.store.server.memory import note_refusal
from smsfilter.store.server.sentinels import NoPrimaryError

_FIRST_DELAY_S, _MAX_DELAY_S = 0.01, 0.5
_REPLICA_WAIT_MS = 1000
# Entries with the label `forget` may exceed the backlog limits by the amounts in
# `_ROOM_FOR_FORGETS`, so that texts can still be erased while the backlog is full.
_ROOM_FOR_FORGETS = {"max_backlog": 100_000, "max_backlog_bytes": 10**7}
# One write to Redis carries at most about `WRITE_BYTES` bytes of text. A larger write would stall a
# Redis that syncs every write to disk.
WRITE_BYTES = 2**20

Reply = TypeVar("Reply")


class BackloggedError(SmsFilterError):
    """Raised when the backlog of unprocessed entries stays at its limit until sending times out."""


class _UnconfirmedError(SmsFilterError, exceptions.ConnectionError):
    """Raised when a replica has not confirmed a write. It is retried like a lost connection."""


class Offer(NamedTuple):
    """Holds the result of one attempt to write entries to the input stream."""

    # `written` has the stream ids of the entries that were written. A full backlog can leave some
    # out.
    written: list[str]
    # `is_confirmed` is true if the entries would survive a failover, or if Redis has no replica.
    is_confirmed: bool
    # `obstacle` explains to the user why some entries were not written or not confirmed.
    obstacle: str


class InputWriter:
    """Adds entries to the input stream, and retries while the backlog is full or Redis is down.

    Before each wait for a retry, `on_wait` is called with a description of the problem.
    """

    def __init__(self, store: Store, on_wait: Callable[[str], None] = lambda _: None) -> None:
        self.store = store
        self._on_wait = on_wait
        self._has_connected = False
        count, size = store.settings.max_backlog, store.settings.max_backlog_bytes
        self._limits = {
            "max_backlog": count,
            "max_backlog_bytes": byte_limit(size, count, 500, 500 * 10**6),
        }

    def send(self, entries: Sequence[Entry], backoff: Backoff | None = None) -> list[str]:
        """Write the entries to the input stream, and return their stream ids.

        A write is retried until Redis's replicas, if it has any, confirm it. A retry may add an
        entry twice, which is harmless because workers detect duplicates.
        """
        written: list[str] = []
        backoff, most = backoff or self.backoff(), self.store.settings.batch_size
        while len(written) < len(entries):
            offer = partial(self.offer, _next_write(entries[len(written) : len(written) + most]))
            accepted, is_confirmed, obstacle = self.patiently(offer, backoff)
            if not is_confirmed:
                # Reconnect, because a replica may have failed to confirm the write by replacing
                # this server as the Redis primary.
                self.store.disconnect()
            if accepted and is_confirmed:
                written += accepted
                backoff.restart()
            elif backoff.is_over:
                raise (BackloggedError if is_confirmed else RedisUnavailableError)(obstacle)
            else:
                self._on_wait(obstacle)
                backoff.wait()
        return written

    def patiently(self, call: Callable[[], Reply], backoff: Backoff | None = None) -> Reply:
        """Return the result of `call`, retrying on Redis errors for up to `send_timeout_s`."""
        backoff = backoff or self.backoff()
        with self.store.plain_errors():
            while True:
                try:
                    self.store.redis  # noqa: B018 - connect
                    self._has_connected = True
                    return call()
                except REDIS_ERRORS as error:
                    # A wrong Redis URL should fail at once, so retry only if the URL is known to be
                    # right. It is right if a connection has worked before, or if the error shows
                    # that a failover is in progress.
                    is_right_url = self._has_connected or isinstance(error, NoPrimaryError)
                    if not is_right_url or isinstance(error, LOGIN_ERRORS) or backoff.is_over:
                        raise
                    # Reconnect for the retry, because this server may no longer be the Redis
                    # primary.
                    self.store.disconnect()
                    self._on_wait(self.store.describe(error))
                    backoff.wait()

    def confirmed(self, start: Callable[[], Call[Reply]], timeout_s: float | None = None) -> Reply:
        """Run a Lua script, and repeat it until Redis's replicas confirm the script's writes.

        Confirmed writes survive a failover. If Redis has no replica, one successful run is enough.
        The script must be safe to run more than once.
        """

        def attempt() -> Reply:
            reply, is_confirmed = self._write(start, _REPLICA_WAIT_MS)
            if not is_confirmed:
                raise _UnconfirmedError(
                    f"the change is stored, but a replica of {self.store.address.name} has not "
                    "confirmed it, so a failover could undo it"
                )
            return reply

        return self.patiently(attempt, self.backoff(timeout_s))

    def backoff(self, timeout_s: float | None = None) -> Backoff:
        """Return a new `Backoff` for retries, which times out `timeout_s` seconds from this call.

        `timeout_s` defaults to the setting `send_timeout_s`.
        """
        usual_s = self.store.settings.send_timeout_s
        return Backoff(_FIRST_DELAY_S, _MAX_DELAY_S, usual_s if timeout_s is None else timeout_s)

    def _write(self, start: Callable[[], Call[Reply]], replica_wait_ms: int) -> tuple[Reply, bool]:
        primary = self.store.primary
        self._has_connected = True
        replicas = primary.count_replicas()
        try:
            with start() as call:
                reply = call.reply()
                return reply, primary.confirm(call.wait_for_replicas, replicas, replica_wait_ms)
        except exceptions.OutOfMemoryError:
            # Record that Redis refused a write for lack of memory. The workers might not notice
            # otherwise, because Redis can refuse a large write and still accept their small writes.
            note_refusal(self.store)
            raise

    def offer(self, entries: Sequence[Entry], replica_wait_ms: int = _REPLICA_WAIT_MS) -> Offer:
        """Try once to write entries to the input stream, without retrying.

        Return the stream ids of the entries that were written, and whether Redis's replicas
        confirmed them.
        """
        add, limits = add_entries, self._limits
        if all(entry.label == "forget" for entry in entries):
            add = add_forgets
            limits = {name: limits[name] + room for name, room in _ROOM_FOR_FORGETS.items()}
        start = partial(add.start, self.store, entries=[*map(entry_fields, entries)], limits=limits)
        (ids, stream, group, limit), is_confirmed = self._write(start, replica_wait_ms)
        obstacle = (
            f"the backlog has reached {limit} ({self._limits[limit]:,}): consumer group "
            f"{group.decode(errors='replace')!r} is behind on {stream}"
            if is_confirmed
            else f"a replica of {self.store.address.name} has not confirmed the write; "
            "see INFO replication on the primary"
        )
        return Offer(ids, is_confirmed, obstacle)


def _next_write(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Return the leading entries that fit in one write of about `WRITE_BYTES` bytes.

    At least one entry is returned, however large it is.
    """
    sizes = [*accumulate([len(entry.text or "") for entry in entries])]
    return entries[: max(1, bisect(sizes, WRITE_BYTES))]

"""Get entries safely into the stream: through a full backlog, lost replies and failovers."""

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
# `forget` entries may exceed the backlog limits by this much.
_ROOM_FOR_FORGETS = {"max_backlog": 100_000, "max_backlog_bytes": 10**7}
WRITE_BYTES = 2**20  # A larger write would stall a durable Redis.

Reply = TypeVar("Reply")


class BackloggedError(SmsFilterError):
    """Unfinished work has reached `max_backlog`, and nobody is working it off."""


class Offer(NamedTuple):
    """What came of one try to send some entries."""

    written: list[str]  # The stream ids of as many entries as there was room for.
    is_confirmed: bool  # A replica has the entries too, or Redis has no replica.
    obstacle: str  # The reason, if some entries were not written or not confirmed.


class InputWriter:
    """Adds entries to the input. `on_wait` is told the obstacle whenever it has to wait."""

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
        """Send until all are confirmed, and return their stream ids. Repeats are harmless."""
        written: list[str] = []
        backoff, most = backoff or self.backoff(), self.store.settings.batch_size
        while len(written) < len(entries):
            offer = partial(self.offer, _next_write(entries[len(written) : len(written) + most]))
            accepted, is_confirmed, obstacle = self.patiently(offer, backoff)
            if not is_confirmed:
                self.store.disconnect()  # This may no longer be the primary.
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
        """Repeat a call until Redis takes it, or `send_timeout_s` has passed."""
        backoff = backoff or self.backoff()
        with self.store.plain_errors():
            while True:
                try:
                    self.store.redis  # noqa: B018 - connect
                    self._has_connected = True
                    return call()
                except REDIS_ERRORS as error:
                    # A wrong URL should fail at once; a failover is worth waiting for.
                    is_right_url = self._has_connected or isinstance(error, NoPrimaryError)
                    if not is_right_url or isinstance(error, LOGIN_ERRORS) or backoff.is_over:
                        raise
                    self.store.disconnect()  # This may no longer be the primary.
                    self._on_wait(self.store.describe(error))
                    backoff.wait()

    def confirmed(self, start: Callable[[], Call[Reply]], timeout_s: float | None = None) -> Reply:
        """Run a script until a replica, if there is one, confirms it, so it survives a failover.

        The script must be harmless to repeat.
        """

        def attempt() -> Reply:
            reply, is_confirmed = self._write(start, _REPLICA_WAIT_MS)
            if not is_confirmed:
                raise exceptions.ConnectionError("no replica confirmed the write")
            return reply

        return self.patiently(attempt, self.backoff(timeout_s))

    def backoff(self, timeout_s: float | None = None) -> Backoff:
        """Return a `Backoff` for retries, whose timeout starts now."""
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
            # Record the refusal, since Redis can refuse a large write and accept a worker's small
            # one.
            note_refusal(self.store)
            raise

    def offer(self, entries: Sequence[Entry], replica_wait_ms: int = _REPLICA_WAIT_MS) -> Offer:
        """Try once to write entries, and return how many were written and confirmed."""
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
            else f"no replica of {self.store.address.name} confirmed the write"
        )
        return Offer(ids, is_confirmed, obstacle)


def _next_write(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Return the first entries, as many as make one write of a bounded size."""
    sizes = [*accumulate([len(entry.text or "") for entry in entries])]
    return entries[: max(1, bisect(sizes, WRITE_BYTES))]

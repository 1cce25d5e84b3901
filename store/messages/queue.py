"""The input stream: adding entries, and sharing them out among the workers."""

from typing import NamedTuple

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store


class Added(NamedTuple):
    """The stream ids of the entries that were added, and the consumer group furthest behind."""

    entry_ids: list[str]
    stream: str
    group: bytes
    # If there is no room for more entries, this names the setting whose limit was reached.
    limit: str


class Progress(NamedTuple):
    """How far the workers have got."""

    oldest_unfinished: str | None  # An entry of the input.
    head: int
    published: int


class TakenOver(NamedTuple):
    """The result of an attempt to take over other workers' entries."""

    taken: int
    lost: int  # How many entries someone else deleted before they were processed.
    # True if the calling worker's subscription has been dropped, or was never made.
    lacks_subscription: bool


@script
def add_entries(store: Store, *, entries: list[list[str]], limits: dict[str, int]) -> Added:
    """Add as many entries as `max_backlog` and `max_backlog_bytes` leave room for."""


@script
def add_forgets(store: Store, *, entries: list[list[str]], limits: dict[str, int]) -> Added:
    """Add `forget` entries. They have their own allowance, even when memory is full."""


@script
def erase_copies(store: Store, *, spared_reason: str) -> bool:
    """Erase some copies of forgotten messages from the streams. Return whether more may be left."""


@script
def read_progress(store: Store) -> Progress:
    """Say how far the workers have got."""


@script
def join_group(store: Store) -> None:
    """Create the workers' consumer group, unless it exists."""


@script
def take_over(
    store: Store, *, consumer: str, idle_ms: int, most: int, lost_reason: str
) -> TakenOver:
    """Claim the entries that no live worker holds, and any that have been held for `idle_ms`."""


@script
def note_attempt(store: Store, *, trying: str, life: str) -> int:
    """Record an attempt that may crash this worker. Return how many earlier ones never ended."""

"""The input stream: adding entries, and sharing them out among the workers."""

from typing import NamedTuple

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store


class Added(NamedTuple):
    """The result of adding entries to the input stream.

    `entry_ids` has the stream ids of the added entries. `group` is the consumer group that is
    furthest behind, and `stream` is the stream which that group reads. These two are for the error
    message if some entries did not fit.
    """

    entry_ids: list[str]
    stream: str
    group: bytes
    # If some entries did not fit, `limit` names the setting that kept them out: `max_backlog` or
    # `max_backlog_bytes`.
    limit: str


class Progress(NamedTuple):
    """How far the workers have got in processing the input stream and in publishing the log."""

    # `oldest_unfinished` is the stream id of the oldest input entry that is not fully processed.
    oldest_unfinished: str | None
    head: int
    published: int


class TakenOver(NamedTuple):
    """The result of an attempt to take over other workers' entries."""

    taken: int
    # `lost` counts the input entries that another Redis client deleted before they were processed.
    lost: int
    # `lacks_subscription` is true if the calling worker is not subscribed to its Pub/Sub channel,
    # which other workers check to tell whether it is alive.
    lacks_subscription: bool


@script
def add_entries(store: Store, *, entries: list[list[str]], limits: dict[str, int]) -> Added:
    """Add entries to the input stream, as many as `max_backlog` and `max_backlog_bytes` allow."""


@script
def add_forgets(store: Store, *, entries: list[list[str]], limits: dict[str, int]) -> Added:
    """Add `forget` labels to the input stream, even if Redis is out of memory.

    The caller passes higher backlog `limits` than it does to `add_entries`, so that a `forget`
    still gets in when the backlog is too long for other entries.
    """


@script
def erase_copies(store: Store, *, spared_reason: str) -> bool:
    """Delete copies of forgotten messages from the input stream and the dead letters.

    One call searches only a limited number of entries. Return whether another call is needed.
    """


@script
def read_progress(store: Store) -> Progress:
    """Return the oldest unfinished input entry, and the log's last and last published positions."""


@script
def join_group(store: Store) -> None:
    """Create the workers' consumer group, unless it exists."""


@script
def take_over(
    store: Store, *, consumer: str, idle_ms: int, most: int, lost_reason: str
) -> TakenOver:
    """Claim for `consumer` the input entries that other workers have read and not finished.

    An entry is claimed if its worker is gone, or if it has been pending for `idle_ms`.
    """


@script
def note_attempt(store: Store, *, trying: str, life: str) -> int:
    """Record that a worker is about to try entries or lessons that may crash it.

    `trying` is a name for what is being tried. Return how many earlier attempts with that name
    ended in a crash.
    """

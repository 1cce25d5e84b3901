"""The all-or-nothing commit: the one script through which a worker writes what it has done."""

from typing import NamedTuple

from msgspec import Struct, field

from smsfilter.store.connection import Store
from smsfilter.store.log import Cursor
from smsfilter.store.records import RecordWrites
from smsfilter.store.retention import Retention
from smsfilter.store.scripts import script
from smsfilter.store.totals import Totals


class Append(Struct):
    """A new entry of the log. Records name its position, so the commit takes no other."""

    position: int
    steps: int


class Publication(Struct):
    """The entry of the log whose verdicts a commit carries."""

    position: int
    total: int
    clears_metrics: bool


class FigureWrites(Struct):
    """The rolling figures, as they are at the commit's cursor."""

    defined: list[str]  # Name, value, name, value.
    undefined: list[str]
    spread: str | None  # JSON.


class Changes(Struct):
    """What a commit assumes, and what it then writes."""

    cursor: Cursor
    consumer: str
    records: RecordWrites

    entries: list[str] = field(default_factory=list)  # Input entries to acknowledge,
    span: tuple[str, str] | None = None  # which lie between these two.
    generation: int | None = None  # Where the model was last replaced, if that matters.

    append: Append | None = None
    waiting: list[str] = field(default_factory=list)  # Ids whose label came first.
    no_longer_waiting: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)  # Keys of messages.

    publication: Publication | None = None
    verdicts: list[tuple[str, ...]] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)  # Entry id and reason.
    totals: Totals = Totals()  # To add.
    figures: FigureWrites | None = None


# A commit's statuses. With any but the first, nothing was written.
DONE = "done"
TAKEN_OVER = "taken over"  # Another worker has one of the entries now.
STALE = "stale"  # A record or the generation is not as assumed.
OVERTAKEN = "overtaken"  # Another worker has appended or published that position first.


class Committed(NamedTuple):
    """A commit's status, and the log as it left it."""

    status: str
    head: int
    chain: str
    total: int
    published: int


@script
def commit(store: Store, *, changes: Changes, content: bytes, retention: Retention) -> Committed:
    """Write all of the changes or none. `content` is the encoded entry, if they append one."""

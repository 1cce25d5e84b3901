"""The all-or-nothing commit: the one script through which a worker writes what it has done."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

from smsfilter.store.figures.counts import CountWrites
from smsfilter.store.figures.totals import Totals
from smsfilter.store.learning.log import Cursor
from smsfilter.store.messages.records import RecordWrites
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store


class Publication(Struct):
    """An entry of the log that a commit publishes, unless another worker has done so already."""

    position: int
    total: int
    ids: list[str]  # The commit's verdicts and records that belong to it.
    totals: Totals  # To add.
    clears_metrics: bool
    counts: CountWrites  # Of its own verdicts.
    questions: list[str]  # JSON.
    has_regraded: bool  # The commit's content is a `Regraded` to append.
    released: list[str]  # Ids of blocked messages that have been labelled ham.
    is_indexed: bool  # Its messages are in the expiry index already.


class Observed(Struct):
    """What a worker has seen of the traffic, for the other workers' hold."""

    hold_begun_by: str  # As it was when the batch began.
    new: list[str] = []
    begins_hold: bool = False


class FigureWrites(Struct):
    """The rolling figures, as they are at the commit's cursor."""

    defined: list[str]  # Name, value, name, value.
    undefined: list[str]
    spread: str | None  # JSON.


class NewRecords(Struct):
    """The records of ordinary messages, none of which may exist yet."""

    ids: list[str] = []
    records: list[str] = []  # JSON.
    size: int = 0  # Of those, in bytes.


class VerdictWrites(Struct):
    """Verdicts as columns. Numbers are texts, since Lua would round them, and "" is no value."""

    ids: Sequence[str] = ()
    verdicts: Sequence[str] = ()
    scores: Sequence[str] = ()
    models: Sequence[str] = ()
    reasons: Sequence[str] = ()
    campaigns: Sequence[str] = ()


class Changes(Struct):
    """What a commit assumes, and what it then writes."""

    cursor: Cursor
    consumer: str
    records: RecordWrites
    new: NewRecords = field(default_factory=NewRecords)

    entries: list[str] = field(default_factory=list)  # Input entries to acknowledge,
    span: tuple[str, str] | None = None  # which lie between these two.
    finishes_span: bool = False  # With them, every entry between the two is done.
    generation: int | None = None  # Where the model was last replaced, if that matters.

    steps: int = 0  # How many a new entry of the log has, if there is one.
    waiting: list[str] = field(default_factory=list)  # Ids whose label came first.
    no_longer_waiting: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)  # Keys of messages.
    to_erase: list[str] = field(default_factory=list)  # Ids of forgotten messages.
    no_messages: list[str] = field(default_factory=list)  # New records of reports, or texts so far.
    requeued: list[list[str]] = field(default_factory=list)  # Entries to add to the input.

    publication: Publication | None = None
    verdicts: VerdictWrites = field(default_factory=VerdictWrites)
    doubtful: list[str] = field(default_factory=list)  # The ids of those that review may ask about.
    counts: CountWrites | None = None  # Of the verdicts that are not the publication's.
    observed: Observed | None = None
    refused: list[tuple[str, str]] = field(default_factory=list)  # Entry id and reason.
    totals: Totals = Totals()  # To add. The script counts verdicts and dead letters itself.
    figures: FigureWrites | None = None


class Committed(NamedTuple):
    """What came of a commit, and the log as it left it."""

    conflict: str | None  # Why nothing was written, if that is so.
    has_published: bool
    head: int
    chain: str
    total: int
    published: int


@script
def commit(store: Store, *, changes: Changes, content: bytes) -> Committed:
    """Write all of the changes or none. `content` is the encoded entry, if they append one."""


@script
def tidy(store: Store) -> None:
    """Apply retention. Workers do so after each megabyte that they commit, and once a second."""

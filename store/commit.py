"""The two all-or-nothing commits by which a worker finishes entries: labels, then verdicts."""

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
    """What every commit has: the records that it checks and writes, and the entries it finishes."""

    cursor: Cursor
    consumer: str
    records: RecordWrites

    entries: list[str] = []  # Input entries to acknowledge,
    span: tuple[str, str] | None = None  # which lie between these two.
    finishes_span: bool = False  # With them, every entry between the two is done.

    to_erase: list[str] = []  # Ids of forgotten messages.
    no_messages: list[str] = []  # New records of reports, or texts so far.
    totals: Totals = Totals()  # To add. The script counts verdicts and dead letters itself.


class LabelChanges(Changes):
    """A part's first commit, which puts its lessons in the log."""

    generation: int = 0  # Where the model was last replaced, as the planner assumed.
    steps: int = 0  # How many the new entry of the log has. With none, nothing is appended.
    forgotten: list[str] = []  # Keys of messages.
    waiting: list[str] = []  # Ids whose label came before the message.
    no_longer_waiting: list[str] = []
    requeued: list[list[str]] = []  # Entries to add to the input.


class VerdictChanges(Changes):
    """The commit that gives messages their verdicts. Without labels, it is a part's only one."""

    new: NewRecords = field(default_factory=NewRecords)
    verdicts: VerdictWrites = field(default_factory=VerdictWrites)
    counts: CountWrites | None = None  # Of the verdicts that are not the publication's.
    observed: Observed | None = None
    refused: list[tuple[str, str]] = []  # Entry id and reason.
    publication: Publication | None = None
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
def commit_labels(store: Store, *, changes: LabelChanges, content: bytes) -> Committed:
    """Write all of the changes or none. `content` is the log entry with their lessons."""


@script
def commit_verdicts(store: Store, *, changes: VerdictChanges, content: bytes) -> Committed:
    """Write all of the changes or none. `content` is a `Regraded`, if they publish one."""


@script
def tidy(store: Store) -> None:
    """Apply retention. Workers do so after each megabyte that they commit, and once a second."""

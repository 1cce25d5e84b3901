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
    ids: list[str]  # The ids of the commit's verdicts and records that belong to this entry.
    totals: Totals  # The amounts to add to the totals.
    clears_metrics: bool
    counts: CountWrites  # The counts of this entry's verdicts.
    questions: list[str]  # JSON.
    has_regraded: bool  # The commit's content is a `Regraded` to append.
    released: list[str]  # Ids of blocked messages that have been labelled ham.
    is_indexed: bool  # Its messages are in the expiry index already.


class Observed(Struct):
    """The traffic that a worker has seen, shared so that other workers can decide on a hold."""

    hold_begun_by: str  # Who had last begun a hold when this batch began.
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
    size: int = 0  # The size of `records`, in bytes.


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

    entries: list[str] = []  # The ids of the input entries to acknowledge.
    span: tuple[str, str] | None = None  # The two stream ids between which `entries` lie.
    finishes_span: bool = False  # True if this commit leaves no entry in `span` unfinished.

    to_erase: list[str] = []  # Ids of forgotten messages.
    # New records that are of reports or of incomplete multipart messages.
    no_messages: list[str] = []
    # The amounts to add to the totals. The script counts verdicts and dead letters itself.
    totals: Totals = Totals()


class LabelChanges(Changes):
    """The first commit for a part of a batch. It appends that part's lessons to the log."""

    # The log position at which the planner assumed that the model was last replaced.
    generation: int = 0
    steps: int = 0  # The number of steps in the new log entry. If it is 0, no entry is appended.
    forgotten: list[str] = []  # Keys of messages.
    waiting: list[str] = []  # Ids whose label came before the message.
    no_longer_waiting: list[str] = []
    requeued: list[list[str]] = []  # Entries to add to the input.


class VerdictChanges(Changes):
    """The commit that gives messages their verdicts.

    If a part of a batch has no labels, this is its only commit.
    """

    new: NewRecords = field(default_factory=NewRecords)
    verdicts: VerdictWrites = field(default_factory=VerdictWrites)
    # The counts of the verdicts that do not belong to `publication`.
    counts: CountWrites | None = None
    observed: Observed | None = None
    refused: list[tuple[str, str]] = []  # Entry id and reason.
    publication: Publication | None = None
    figures: FigureWrites | None = None


class Committed(NamedTuple):
    """The result of a commit, and the state of the log after it."""

    conflict: str | None  # The reason why nothing was written, or None if the commit succeeded.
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

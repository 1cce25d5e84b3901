"""The two commits with which a worker writes its results to Redis: labels first, then verdicts.

Each commit is one script call, which writes all of its changes or none.
"""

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
    """The results of applying one log entry, such as counts and review questions, for a commit.

    Every worker applies the log entry, but only the first worker to commit the results writes them.
    """

    position: int
    total: int
    # `ids` names the messages whose verdicts and records come from the log entry being published.
    # If another worker has published that entry first, the commit skips those verdicts and records.
    ids: list[str]
    totals: Totals  # `totals` has the amounts to add to the running totals in the metrics.
    clears_metrics: bool
    # `counts` counts this log entry's verdicts by hour, verdict, reason and customer.
    counts: CountWrites
    questions: list[str]  # `questions` has the new questions for review, each as JSON.
    # `has_regraded` is true if the commit must also append a `Regraded` entry to the log. Such an
    # entry tells all workers which verdicts some labelled messages really got, so that their
    # rolling figures agree. The entry is passed to `commit_verdicts` as `content`.
    has_regraded: bool
    # `released` has the ids of blocked messages that have since been labelled ham.
    released: list[str]
    # Redis lists the records in the order in which they will expire. `is_indexed` is true if the
    # log entry's messages are already in that list, so the commit must not add them again. That is
    # so only for log entries that release 0.1.0 wrote.
    is_indexed: bool


class Observed(Struct):
    """Holds a worker's new measurements of how unfamiliar its messages were, for a commit.

    The commit shares them with the other workers, which use them to decide on a hold.
    """

    # `hold_begun_by` identifies the latest hold that the worker knew of when it read its batch. The
    # commit is refused if another worker has begun a hold since then.
    hold_begun_by: str
    new: list[str] = []
    begins_hold: bool = False


class FigureWrites(Struct):
    """The rolling figures, such as precision and recall, that a commit writes to the metrics.

    They are the values at the log position that the committing worker has reached.
    """

    # `defined` lists the figures that have a value, as a flat list: name, value, name, value.
    defined: list[str]
    undefined: list[str]
    # `spread` is the distribution of recent scores as JSON, or None to keep the stored one.
    spread: str | None


class NewRecords(Struct):
    """The records that a commit creates for new, unlabelled messages.

    The commit is refused if any of these records exists already.
    """

    ids: list[str] = []
    records: list[str] = []  # `records` has each record's JSON, in the order of `ids`.
    size: int = 0  # `size` is the total size of the records' JSON, in bytes.


class VerdictWrites(Struct):
    """The verdicts that a commit writes, as parallel lists with one item for each message.

    Numbers are sent as strings, because Lua would round them. An empty string means no value.
    """

    ids: Sequence[str] = ()
    verdicts: Sequence[str] = ()
    scores: Sequence[str] = ()
    models: Sequence[str] = ()
    reasons: Sequence[str] = ()
    campaigns: Sequence[str] = ()


class Changes(Struct):
    """The fields that both kinds of commit have.

    They include the records to check and write, and the input entries to acknowledge.
    """

    cursor: Cursor
    consumer: str
    records: RecordWrites

    entries: list[str] = []  # `entries` has the stream ids of the input entries to acknowledge.
    # `span` is the first and last stream id of a range of the input that contains all of `entries`.
    span: tuple[str, str] | None = None
    # `finishes_span` is true if, after this commit, every input entry in the id range `span` is
    # finished. Redis can then record the whole range as finished, instead of each entry.
    finishes_span: bool = False

    # `to_erase` has the ids of forgotten messages, whose copies must be erased from the input
    # stream and the dead letters.
    to_erase: list[str] = []
    # `no_messages` has the ids of new records that add no verdict to the verdict stream: reports,
    # and incomplete multipart messages. The commit schedules these records for expiry. Other
    # records need no such list, because they are scheduled when their verdicts are added.
    no_messages: list[str] = []
    # `totals` has the amounts to add to the running totals in the metrics. It leaves out verdicts
    # and dead letters, which the Lua script counts itself.
    totals: Totals = Totals()


class LabelChanges(Changes):
    """Holds what a worker writes in the commit that appends labels to the log as lessons.

    Input entries with labels need two commits. This is the first, and the second writes verdicts.
    """

    # `generation` is the log position of the latest reset, import, rollback or rebuild that the
    # worker knew of. The commit is refused if there has been a later one.
    generation: int = 0
    # `steps` is the number of steps in the new log entry. If it is 0, no entry is appended.
    steps: int = 0
    # `forgotten` has a hash for each message, text or phone number that this commit erases in
    # response to a `forget`. Redis keeps the hashes, to remember what was erased.
    forgotten: list[str] = []
    # `waiting` has the ids of messages that have not arrived yet, but whose labels have.
    waiting: list[str] = []
    no_longer_waiting: list[str] = []
    # A ruling can arrive before the message that it names, and must then wait. `requeued` has the
    # waiting rulings whose messages have now arrived, which the commit adds to the input stream
    # again. Each ruling is a flat list of field names and values.
    requeued: list[list[str]] = []


class VerdictChanges(Changes):
    """The changes in the commit that gives messages their verdicts.

    If the input entries carry labels, this commit follows the one that logs the labels. Otherwise
    it is their only commit.
    """

    new: NewRecords = field(default_factory=NewRecords)
    verdicts: VerdictWrites = field(default_factory=VerdictWrites)
    # `counts` counts the commit's verdicts by hour, verdict, reason and customer. It leaves out the
    # verdicts that come from a log entry, which `publication` counts.
    counts: CountWrites | None = None
    observed: Observed | None = None
    # `refused` has the stream id and the reason of each input entry that becomes a dead letter.
    refused: list[tuple[str, str]] = []
    publication: Publication | None = None
    figures: FigureWrites | None = None


class Committed(NamedTuple):
    """The result of a commit, and the state of the log after it."""

    # `conflict` says why the commit wrote nothing. It is None if the commit succeeded.
    conflict: str | None
    has_published: bool
    head: int
    chain: str
    total: int
    published: int


@script
def commit_labels(store: Store, *, changes: LabelChanges, content: bytes) -> Committed:
    """Append lessons to the log, write their records and acknowledge their input entries.

    Either all of this is written or none. `content` is the encoded log entry with the lessons.
    """


@script
def commit_verdicts(store: Store, *, changes: VerdictChanges, content: bytes) -> Committed:
    """Write verdicts and their records, and acknowledge their input entries.

    Either all of this is written or none. `content` is an encoded log entry (a `Regraded`), which
    is appended to the log only if `changes.publication` asks for that.
    """


@script
def tidy(store: Store) -> None:
    """Trim the streams, and delete the records that have expired or do not fit in Redis's memory.

    A worker calls this after each megabyte that it commits. The worker's heartbeat also does this
    trimming and deleting, once a second.
    """

"""A message's record: its fields, verdict and label, as JSON in `{sms}:records`."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from smsfilter.store.messages.entries import Verdict, VerdictName, as_graded, sent_or_entered
from smsfilter.store.messages.message import Label, LateLabel, Message
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Request, Store

SCAN_PAGE = 500
# When a message's label is added to the log as a lesson, the record's `taught_at` is set to the
# placeholder `UNPUBLISHED`. The lesson's real log position replaces it once a worker has learned
# the lesson and published the result.
UNPUBLISHED = 2**53
_KEY_AS_ID = "smsfilter-lesson-"
_key_as_id = re.compile(_KEY_AS_ID + "([0-7][0-9a-f]{15})")


class Record(Message):
    """What Redis keeps of a message: its fields, its verdict and its label.

    The message's id is the record's field name in the records hash, so it is not stored in here.
    """

    label: Label | None = None  # `label` is the message's current label.
    entry: str = ""  # `entry` is the stream id of the input entry that created the record.

    # The fields from `verdict` to `odds` are copied from the message's `Verdict`. They are unset
    # until the verdict is published.
    verdict: VerdictName | None = None
    score: float | None = None
    model: int | None = None
    reason: str | None = None
    rule: str | None = None
    campaign: str | None = None
    shadowed: str | None = None
    variant: str | None = None
    imitates: str | None = None
    is_reached: bool = False
    odds: float = 1

    taught_at: int = 0  # `taught_at` is the log position of the message's latest lesson.
    # `arrived_with` is the label that was sent together with the message's text. If the message was
    # sent with a label several times, it is the latest such label.
    arrived_with: LateLabel | None = None
    # A message can be sent again with a label. `arrived_by` is the stream id of the latest such
    # repeat that had the label in `arrived_with`. It is None if that label came only with the
    # original message.
    arrived_by: str | None = None
    # If a message is sent again with a different label, `first_arrived_with` keeps the label that
    # the message was first sent with, or "none" if it came unlabelled. Until then the field is
    # None, because `arrived_with` still has the first label. See `label_on_arrival`.
    first_arrived_with: LateLabel | Literal["none"] | None = None
    # `labelled_by` is the stream id of the message's newest late label. A label with an older
    # stream id is ignored.
    labelled_by: str | None = None
    # `changed_by` is the stream id of the input entry that last changed the message's label.
    changed_by: str | None = None

    # If the message was forgotten, `forgotten` is the hash (`fingerprint`) of its erased text.
    forgotten: int | None = None
    # A label can arrive before its message. Until the message arrives, `early` holds that label, or
    # "report" if only subscribers' reports have arrived.
    early: LateLabel | Literal["report"] | None = None
    # `early_reports` has the subscribers' reports that arrived before the message did. It maps each
    # reporter to the label that they reported.
    early_reports: dict[str, Label] | None = None

    # `is_report` is true if the record holds a text that a subscriber forwarded as a report. Such a
    # text is not a message, and never gets a verdict.
    is_report: bool = False
    # `is_so_far` is true if the record is for the first parts of a multipart message. Their text is
    # not kept. See `Entry.so_far`.
    is_so_far: bool = False
    # `is_reported` is true if a subscriber reported the message. The model may then have learned
    # the message from reports, even if `label` is None.
    is_reported: bool = False
    # `reports` maps each of the message's first few reporters to the label that they reported.
    reports: dict[str, Label] | None = None
    # `was_delivered` is true if a gateway delivered the message because no verdict came in time.
    was_delivered: bool = False
    # `is_released` is true if the message was blocked, and later labelled ham.
    is_released: bool = False
    # `is_confirmed` is true if an operator has confirmed the message's label by giving it again.
    is_confirmed: bool = False

    # `in_file` is true if a row of a file labelled the message. A summary of the record (`Taught`)
    # is then kept after the record expires, so that the row is not taught twice.
    in_file: bool = False
    # `file_labels` keeps a file's late labels from being applied twice. It counts, for each label,
    # the rows that have already given this message that label. With {"spam": 2}, feeding the file
    # again skips the first two rows that label this message as spam.
    file_labels: dict[str, int] | None = None
    # `is_revived` is true if the message is a file's row that was fed again after its original
    # record had expired. The verdict in this new record therefore comes from a model that had
    # already learned the message.
    is_revived: bool = False

    def published(self, message_id: str) -> Verdict | None:
        if self.verdict is None or self.score is None or self.model is None:
            return None
        return Verdict(
            message_id,
            self.verdict,
            self.score,
            self.model,
            self.reason,
            self.rule,
            self.campaign,
            self.shadowed,
            self.variant,
            self.imitates,
            self.is_reached,
            self.odds,
        )

    @property
    def time_ms(self) -> int:
        return sent_or_entered(self.sent_at, self.entry)

    @property
    def label_on_arrival(self) -> LateLabel | None:
        """The label that the message was first sent with, or None if it came unlabelled."""
        first = self.first_arrived_with
        return None if first == "none" else first or self.arrived_with

    @property
    def counts_as_blocked(self) -> bool:
        """Whether the verdict is `spam`, or would have been if the policy's mode had allowed it."""
        return self.verdict is not None and as_graded(self.verdict, self.reason) == "spam"

    @property
    def was_blocked(self) -> bool:
        return self.verdict == "spam" and not self.was_delivered

    @property
    def is_settled(self) -> bool:
        """Whether the workers have nothing left to publish for this record.

        That is so once the message's verdict and its latest lesson are published. A report needs no
        verdict, and a label that is waiting for its message needs neither.
        """
        is_decided = self.verdict or self.is_report
        return bool(self.early or (is_decided and self.taught_at != UNPUBLISHED))

    @property
    def is_forgotten(self) -> bool:
        return self.forgotten is not None or self.early == "forget"

    def keep(self, verdict: Verdict) -> None:
        self.verdict, self.score = verdict.verdict, verdict.score
        self.model, self.reason, self.rule = verdict.model, verdict.reason, verdict.rule
        self.campaign, self.shadowed = verdict.campaign, verdict.shadowed
        self.variant, self.imitates = verdict.variant, verdict.imitates
        self.is_reached, self.odds = verdict.is_reached, verdict.odds

    def lacks_some_of(self, text: str) -> bool:
        """Return whether `text` is longer than the text stored in this record.

        This happens when the SMPP proxy has refused a multipart message as spam. As each later part
        arrives, the proxy sends the longer text under the same id. See `Entry.grows`.
        """
        return self.text is not None and len(self.text) < len(text)

    def holds(self, text: str) -> bool:
        """Return whether `text` is the text of this record's message.

        If the message was forgotten, the hashes of the texts are compared.
        """
        if self.forgotten is not None:
            return self.forgotten == fingerprint(text)
        if self.is_so_far or text == self.text:
            return True
        # A text also matches if the stored one differs only by its carriage returns, because the
        # CSV reader turns every line ending into a plain newline.
        return text == re.sub("\r\n?", "\n", self.text or "")


class Taught(msgspec.Struct, array_like=True, omit_defaults=True):
    """A summary of a message's record, which is kept after the record has expired.

    It is kept for a message that a file labelled or that was forgotten, so that feeding the file
    again does not teach the message again.
    """

    text: int | None  # `text` is the hash (`fingerprint`) of the message's text, if that is known.
    label: Label | None
    arrived_with: LateLabel | Literal["unknown"] | None
    taught_at: int
    is_forgotten: bool = False
    audit: bool = False
    file_labels: dict[str, int] | None = None

    @classmethod
    def forgotten(cls) -> "Taught":
        """Return a `Taught` that says only that the message was forgotten."""
        return cls(None, None, None, 0, is_forgotten=True)

    @classmethod
    def of(cls, record: Record) -> "Taught":
        return cls(
            record.forgotten or fingerprint(record.text or ""),
            record.label,
            record.arrived_with,
            record.taught_at,
            record.is_forgotten,
            record.audit,
            record.file_labels,
        )


_encoder = msgspec.json.Encoder()
encode_json = _encoder.encode
decode_record = msgspec.json.Decoder(Record).decode

# False stands for a missing record in the lists sent to Lua, because a Lua list cannot hold nil.
_JsonOrNone = str | Literal[False]


class RecordWrites(msgspec.Struct):
    """The records that a commit checks and writes, as parallel lists.

    For each id, `assumed` is the JSON that Redis must still hold for the commit to succeed, or
    False for no record. `new` is the JSON to write, or False if the record is unchanged.
    """

    ids: list[str]
    assumed: list[_JsonOrNone]
    new: list[_JsonOrNone]
    # `taught` has the summaries (`Taught`) to keep after the records expire. It maps a message's id
    # to a pair: the message's `message_key`, and the summary as JSON.
    taught: dict[str, tuple[str, str]] = {}


class RecordSet:
    """A worker's copy of some records, which it changes and then writes back in a commit."""

    def __init__(self, store: Store, ids: Iterable[str] = ()) -> None:
        self._store = store
        self.by_id: dict[str, Record] = {}
        # `_stored` maps each id to the JSON that Redis will hold for that record, once the commits
        # that this worker has prepared are applied.
        self._stored: dict[str, _JsonOrNone] = {}
        self.read([*ids])

    def read(self, ids: list[str]) -> None:
        self.take(ids, _read_json(self._store, ids))

    def take(self, ids: list[str], found: list[bytes | None]) -> None:
        """Update the worker's copies of these records from `found`, the reply to `read_command`."""
        for name, stored in zip(ids, found, strict=True) if self.by_id or any(found) else ():
            if stored:
                self.by_id[name], self._stored[name] = decode_record(stored), stored.decode()
            elif name in self.by_id:
                del self.by_id[name], self._stored[name]

    def writes(self, ids: list[str]) -> RecordWrites:
        """Return the changes made to the records with these ids, for a commit to write to Redis.

        This `RecordSet` then assumes that the commit will succeed, so the next call returns only
        the changes made after this call.
        """
        assumed = [self._stored.get(name, False) for name in ids]
        records = [*map(self.by_id.get, ids)]
        now: list[_JsonOrNone] = [encode_json(one).decode() if one else False for one in records]
        self._stored.update(zip(ids, now, strict=True))
        new = [False if json == old else json for json, old in zip(now, assumed, strict=True)]
        taught = {
            name: (str(message_key(name)), encode_json(Taught.of(record)).decode())
            for name, record in zip(ids, records, strict=True)
            if record and record.verdict and (record.in_file or record.forgotten)
        }
        return RecordWrites(ids, assumed, new, taught)


def encode_each(records: Sequence[Record]) -> list[str]:
    """Return each record's JSON.

    The records are encoded in one call, one a line, and then split. That is safe because JSON
    escapes any newline within a text.
    """
    return _encoder.encode_lines(records).decode().split("\n")[:-1]


def fingerprint(text: str) -> int:
    """Hash a text to 63 bits."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def message_key(message_id: str) -> int:
    """Return the 63-bit number that identifies a message in the model and the rolling figures.

    It is normally the hash of the message's id. A stand-in id from `id_for_key` already contains
    the number, which is then read from the id.
    """
    made_up = message_id.startswith(_KEY_AS_ID) and _key_as_id.fullmatch(message_id)
    return int(made_up[1], 16) if made_up else fingerprint(message_id)


def id_for_key(key: int) -> str:
    """Return a stand-in message id for a lesson whose real id is no longer known.

    `key` identifies the lesson in the model, and `message_key` turns the id back into `key`.
    """
    return f"{_KEY_AS_ID}{key:016x}"


def is_made_up(message_id: str) -> bool:
    """Return whether a message id is a stand-in that `id_for_key` made, rather than a real id."""
    return bool(_key_as_id.fullmatch(message_id))


def forgotten_before(store: Store, position: int) -> list[int]:
    """Return the `message_key` of each message that was forgotten up to this log position."""
    keys: Any = store.redis.zrangebyscore(store.keys.forgotten, "-inf", position)
    # Negative keys are left out, because they identify forgotten texts rather than messages.
    return [int(key) for key in keys if int(key) >= 0]


def read_records(store: Store, ids: Sequence[str]) -> list[Record | None]:
    return [decode_record(stored) if stored else None for stored in _read_json(store, ids)]


def read_command(store: Store, ids: Sequence[str]) -> list[bytes]:
    """Return the HMGET command that reads the records with these ids.

    The command's words are bytes, because redis-py packs bytes twice as fast as strings.
    """
    return [b"HMGET", store.keys.records.encode(), *map(str.encode, ids)]


def _read_json(store: Store, ids: Sequence[str]) -> list[bytes | None]:
    if not ids:
        return []
    with Request(store, read_command(store, ids)) as request:
        found: list[bytes | None] = request.receive()
    return found


class Page(NamedTuple):
    """A page of consecutive records, oldest first.

    Records are numbered in the order in which they were stored. A record's number, or position,
    never changes.
    """

    first: int  # `first` is the position of the page's first record among all records ever stored.
    ids: list[str]
    records: list[Record | None]


def pages_back(store: Store, before: int | None = None, since_ms: int = 0) -> Iterator[Page]:
    """Yield pages of records, newest page first. Redis reads a page in about a millisecond."""
    while True:
        first, ids, oldest_ms = index_page(store, before=before, count=SCAN_PAGE)
        if not ids:
            return
        yield Page(first, ids, read_records(store, ids))
        if oldest_ms < since_ms:
            return
        before = first


@script
def index_page(store: Store, *, before: int | None, count: int) -> tuple[int, list[str], int]:
    """List up to `count` records that come just before the position `before`, oldest first.

    Return three values: the position of the oldest listed record, the ids of the listed records,
    and the Unix ms at which the oldest was stored. If `before` is None, list the newest records.
    """


@script
def newest_ids(store: Store, *, count: int) -> list[str]:
    """Return the ids of the `count` messages that most recently got verdicts, oldest first."""

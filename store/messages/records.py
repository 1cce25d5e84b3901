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
UNPUBLISHED = 2**53  # Stands for a lesson's position until its entry of the log is published.
_KEY_AS_ID = "smsfilter-lesson-"
_key_as_id = re.compile(_KEY_AS_ID + "([0-7][0-9a-f]{15})")


class Record(Message):
    """All that is kept of a message. Its id is its name in the hash, and is not repeated here."""

    label: Label | None = None  # The label in force.
    entry: str = ""  # The stream entry that made the record.

    # This field and the next ten are absent until the verdict is published.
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

    taught_at: int = 0  # The log position of its latest lesson.
    arrived_with: LateLabel | None = None  # The label on the message's latest copy.
    # The stream entry of the latest copy, unless that copy was the first.
    arrived_by: str | None = None
    # The label on its first copy, once a later copy has brought another: see `label_on_arrival`.
    first_arrived_with: LateLabel | Literal["none"] | None = None
    labelled_by: str | None = None  # The newest late label's entry; an older one is overruled.
    changed_by: str | None = None  # The late label's entry that last changed the label.

    # If the message was forgotten, this is the fingerprint of its erased text.
    forgotten: int | None = None
    # Set if a label, or only reports, came before the message. They wait in this record until it
    # arrives.
    early: LateLabel | Literal["report"] | None = None
    early_reports: dict[str, Label] | None = None  # By reporter.

    # True if this is a text that a subscriber forwarded. It is not a message, and never gets a
    # verdict.
    is_report: bool = False
    # True for an incomplete long message, whose text is not kept: see `Entry.so_far`.
    is_so_far: bool = False
    # True if it was reported. The model may then have learned it, even if it has no label.
    is_reported: bool = False
    reports: dict[str, Label] | None = None  # The labels of the first few reports, by reporter.
    was_delivered: bool = False  # A gateway let it through, since no verdict came in time.
    is_released: bool = False  # It was blocked, and then labelled ham.
    is_confirmed: bool = False  # The operator has given it its label a second time.

    in_file: bool = False  # A file's row labelled it, so a `Taught` outlives this record.
    file_labels: dict[str, int] | None = None  # How many late labels of each kind files gave it.
    # True if the model had learned the message before it got this verdict.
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
        """The label that the message had when it got its verdict. Any other label is a late one."""
        first = self.first_arrived_with
        return None if first == "none" else first or self.arrived_with

    @property
    def counts_as_blocked(self) -> bool:
        """Whether the verdict is `spam`, or would be but for the mode."""
        return self.verdict is not None and as_graded(self.verdict, self.reason) == "spam"

    @property
    def was_blocked(self) -> bool:
        return self.verdict == "spam" and not self.was_delivered

    @property
    def is_settled(self) -> bool:
        """Whether all that has been done with the message is published."""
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
        """Return whether a refused long message has grown since it was kept: see `Entry.grows`."""
        return self.text is not None and len(self.text) < len(text)

    def holds(self, text: str) -> bool:
        """Return whether this is the message's text, even if that has been erased."""
        if self.forgotten is not None:
            return self.forgotten == fingerprint(text)
        if self.is_so_far or text == self.text:
            return True
        # The reader of CSV files ends every line of a text with a plain newline.
        return text == re.sub("\r\n?", "\n", self.text or "")


class Taught(msgspec.Struct, array_like=True, omit_defaults=True):
    """What outlives the record of a message that a file labelled, or that was forgotten."""

    text: int | None  # Its fingerprint, if that is known.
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

_JsonOrNone = str | Literal[False]  # A list in Lua cannot hold nil.


class RecordWrites(msgspec.Struct):
    """For each id, the JSON that Redis is assumed to hold, and the new JSON if that differs."""

    ids: list[str]
    assumed: list[_JsonOrNone]
    new: list[_JsonOrNone]
    # For some of the ids, the key and the JSON of a `Taught`.
    taught: dict[str, tuple[str, str]] = {}


class RecordSet:
    """A worker's copy of some records, which it changes and then writes back in a commit."""

    def __init__(self, store: Store, ids: Iterable[str] = ()) -> None:
        self._store = store
        self.by_id: dict[str, Record] = {}
        # Each record's JSON, as Redis will hold it once this worker's commits have been applied.
        self._stored: dict[str, _JsonOrNone] = {}
        self.read([*ids])

    def read(self, ids: list[str]) -> None:
        self.take(ids, _read_json(self._store, ids))

    def take(self, ids: list[str], found: list[bytes | None]) -> None:
        """Update these records from Redis's reply to `read_command`."""
        for name, stored in zip(ids, found, strict=True) if self.by_id or any(found) else ():
            if stored:
                self.by_id[name], self._stored[name] = decode_record(stored), stored.decode()
            elif name in self.by_id:
                del self.by_id[name], self._stored[name]

    def writes(self, ids: list[str]) -> RecordWrites:
        """Return what a commit must write for these ids, and assume from now on that it has."""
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
    """Return each record's JSON. In JSON, a newline within a text is escaped."""
    return _encoder.encode_lines(records).decode().split("\n")[:-1]


def fingerprint(text: str) -> int:
    """Hash a text to 63 bits."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def message_key(message_id: str) -> int:
    """Return the number by which the model and the window know a message."""
    made_up = message_id.startswith(_KEY_AS_ID) and _key_as_id.fullmatch(message_id)
    return int(made_up[1], 16) if made_up else fingerprint(message_id)


def id_for_key(key: int) -> str:
    """Make up an id for a lesson whose real id is gone, from its key in the model."""
    return f"{_KEY_AS_ID}{key:016x}"


def is_made_up(message_id: str) -> bool:
    """Return whether `id_for_key` made an id."""
    return bool(_key_as_id.fullmatch(message_id))


def forgotten_before(store: Store, position: int) -> list[int]:
    """Return the keys of the messages that were forgotten up to this position of the log."""
    keys: Any = store.redis.zrangebyscore(store.keys.forgotten, "-inf", position)
    # Negative keys stand for texts, not messages.
    return [int(key) for key in keys if int(key) >= 0]


def read_records(store: Store, ids: Sequence[str]) -> list[Record | None]:
    return [decode_record(stored) if stored else None for stored in _read_json(store, ids)]


def read_command(store: Store, ids: Sequence[str]) -> list[bytes]:
    """Return the command that reads these records. Given bytes, redis-py packs it twice as fast."""
    return [b"HMGET", store.keys.records.encode(), *map(str.encode, ids)]


def _read_json(store: Store, ids: Sequence[str]) -> list[bytes | None]:
    if not ids:
        return []
    with Request(store, read_command(store, ids)) as request:
        found: list[bytes | None] = request.receive()
    return found


class Page(NamedTuple):
    """Some records, oldest first. Each has a position, which stays the same while it is kept."""

    first: int  # The position of the first.
    ids: list[str]
    records: list[Record | None]


def pages_back(store: Store, before: int | None = None, since_ms: int = 0) -> Iterator[Page]:
    """Yield pages of records, from the newest back. A page takes Redis about a millisecond."""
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
    """Return the first position, the ids and the oldest time of the items before a position."""


@script
def newest_ids(store: Store, *, count: int) -> list[str]:
    """Return the ids of the messages that got their verdicts last, oldest first."""

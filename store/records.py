"""A message's record: its text, verdict and label, as JSON in `{sms}:records`."""

import hashlib
from collections.abc import Sequence

import msgspec

from smsfilter.store.connection import Store
from smsfilter.store.entries import Label, LateLabel, Verdict, VerdictName


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    entry: str  # The stream entry that made the record.
    text: str | None = None
    sender: str | None = None

    verdict: VerdictName | None = None  # Absent until published, like the next three.
    score: float | None = None
    model: int | None = None
    reason: str | None = None

    label: Label | None = None  # The label in force.
    audit: bool = False
    taught_at: int = 0  # The log position of its latest lesson.
    arrived_with: LateLabel | None = None  # The label on the message's latest copy,
    arrived_by: str | None = None  # and that copy's entry, unless it was the first.
    labelled_by: str | None = None  # The newest late label's entry; an older one is overruled.
    changed_by: str | None = None  # The late label's entry that last changed the label.

    forgotten: int | None = None  # The fingerprint of an erased text.
    early: LateLabel | None = None  # Only a label has come, and it waits here for its message.

    def published(self, message_id: str) -> Verdict | None:
        if self.verdict is None or self.score is None or self.model is None:
            return None
        return Verdict(message_id, self.verdict, self.score, self.model, self.reason)

    def holds(self, text: str) -> bool:
        if self.forgotten is not None:
            return self.forgotten == fingerprint(text)
        return self.text == text


encode_json = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder(Record).decode


def fingerprint(text: str) -> int:
    """Of an id, it is the model's key for the message. Of a text, it outlives `forget`."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def forgotten_before(store: Store, position: int) -> list[int]:
    return [int(key) for key in store.redis.zrangebyscore(store.keys.forgotten, "-inf", position)]  # type: ignore[arg-type]


def read_records(store: Store, ids: Sequence[str]) -> list[Record | None]:
    found = store.redis.hmget(store.keys.records, list(ids)) if ids else []
    return [decode_record(record) if record else None for record in found]

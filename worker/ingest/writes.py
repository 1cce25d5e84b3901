"""Convert messages and their verdicts to the columns of values that a commit writes to Redis."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from msgspec.structs import fields

from smsfilter.store.commit import NewRecords, VerdictWrites
from smsfilter.store.messages.entries import Decision
from smsfilter.store.messages.records import Record, encode_each, encode_json
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.policy.judged import Judged

_RECORD_FIELDS = fields(Record)[: Record.__struct_fields__.index(Decision._fields[-1]) + 1]


def verdict_writes(judged: Judged) -> VerdictWrites:
    """Return the messages' verdicts as columns of strings, ready to add to the verdict stream."""
    if not judged:
        return VerdictWrites()
    decisions, models = judged.decisions, {count: str(count) for count in {*judged.models}}
    return VerdictWrites(
        judged.ids,
        [one.verdict for one in decisions],
        # Formatting all the scores as one JSON array is several times faster than `repr` on each.
        encode_json(judged.scores).decode()[1:-1].split(","),
        [*map(models.__getitem__, judged.models)],
        [one.reason or "" for one in decisions],
        [one.campaign or "" for one in decisions],
    )


def new_records(messages: Batch, judged: Judged) -> NewRecords:
    """Return the encoded records of new, unlabelled messages.

    Each record has the message's verdict, and its fields exactly as the producer sent them.
    """
    if not messages:
        return NewRecords()
    given: dict[str, Iterable[Any]] = {
        "text": messages.texts,
        "sender": messages.senders,
        "recipient": messages.recipients,
        "customer": messages.customers,
        "sent_at": messages.sent_at,
        "entry": messages.entry_ids,
        "score": judged.scores,
        "model": judged.models,
        **dict(zip(Decision._fields, zip(*judged.decisions, strict=True), strict=True)),
    }
    columns = (given.get(field.name) or repeat(field.default) for field in _RECORD_FIELDS)
    records = encode_each([*map(Record, *columns)])
    size = (
        sum(map(len, records)) if all(map(str.isascii, records)) else len("".join(records).encode())
    )
    return NewRecords(messages.ids, records, size)

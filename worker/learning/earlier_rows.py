"""Remember the lessons that the first release left, which kept nothing about files' rows."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from smsfilter.store.connection import Store
from smsfilter.store.entries import BadEntryError, Entry, entry_order, parse_entry
from smsfilter.store.log import read_state
from smsfilter.store.message import Label
from smsfilter.store.records import (
    Taught,
    decode_record,
    encode_json,
    fingerprint,
    forgotten_before,
    id_for_key,
    message_key,
)
from smsfilter.store.rows import add_earlier_rows, may_lack_earlier_rows
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.model.model import MAX_LESSON_LENGTH
from smsfilter.worker.model.parameters import SPAM

_PAGE = 1000
_MAX_REPEATS = 1000
_running_hash = re.compile("[0-9a-f]{24}")  # The id of a row that had none.


class _Row(NamedTuple):
    order: tuple[int, int]
    text: int  # Its fingerprint.
    id: str


def remember_earlier_rows(store: Store, get_reader: Callable[[], LogReader]) -> None:
    """Do it once for a namespace: from its records, its waiting entries and its replay memory."""
    if not may_lack_earlier_rows(store):
        return
    taught: dict[int, Taught] = {}
    rows = [*_in_records(store, taught), *_waiting(store)]
    if read_state(store).chain:
        rows += _expired(store, get_reader(), taught)

    ids_by_text: dict[int, dict[str, None]] = defaultdict(dict)
    for row in sorted(rows):
        ids_by_text[row.text][row.id] = None
    lessons = ((str(key), encode_json(found).decode()) for key, found in taught.items())
    unclaimed = (
        (str(text), " ".join([*islice(ids, _MAX_REPEATS), ""])) for text, ids in ids_by_text.items()
    )
    while page := [*islice(lessons, _PAGE)]:
        add_earlier_rows(store, taught=page, unclaimed=[], is_last=False)
    while page := [*islice(unclaimed, _PAGE)]:
        add_earlier_rows(store, taught=[], unclaimed=page, is_last=False)
    add_earlier_rows(store, taught=[], unclaimed=[], is_last=True)


def _in_records(store: Store, taught: dict[int, Taught]) -> Iterator[_Row]:
    """Add the labelled records to `taught`, and yield those that may be rows with no id."""
    for stored_id, stored in store.redis.hscan_iter(store.keys.records, count=_PAGE):
        name, record = stored_id.decode(), decode_record(stored)
        if record.taught_at:
            taught[message_key(name)] = found = Taught.of(record)
            if record.arrived_with and found.text and _running_hash.fullmatch(name):
                yield _Row(entry_order(record.entry), found.text, name)


def _waiting(store: Store) -> Iterator[_Row]:
    for entry in _input(store):
        if entry.text and entry.label and not entry.file_row and _running_hash.fullmatch(entry.id):
            yield _Row(entry_order(entry.entry_id), fingerprint(entry.text), entry.id)


def _expired(store: Store, reader: LogReader, taught: dict[int, Taught]) -> Iterator[_Row]:
    """Add the lessons with no record to `taught`, and yield those whose whole text is known."""
    position = max(reader.cursor.position, reader.replica.lineage.since + 1)
    for lesson in reader.replica.model.memory:
        if lesson.key not in taught:
            text = fingerprint(lesson.text) if len(lesson.text) < MAX_LESSON_LENGTH else None
            label: Label = "spam" if lesson.label == SPAM else "ham"
            taught[lesson.key] = Taught(text, label, "unknown", position)
            if text:
                yield _Row((0, lesson.place), text, id_for_key(lesson.key))
    for key in forgotten_before(store, position):
        taught.setdefault(key, Taught(None, None, "unknown", position, is_forgotten=True))


def _input(store: Store) -> Iterator[Entry]:
    after = "-"
    while page := store.redis.xrange(store.keys.input, after, count=_PAGE):
        entries: Any = page
        for entry_id, fields in entries:
            after = f"({entry_id.decode()}"
            with suppress(BadEntryError):
                yield parse_entry(entry_id.decode(), [*chain.from_iterable(fields.items())])

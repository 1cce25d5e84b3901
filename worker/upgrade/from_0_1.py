"""Record which rows of labelled files release 0.1.0 learned, since it did not track them.

Without this record, sending such a file again would teach its rows a second time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from smsfilter.store.learning.log import read_state
from smsfilter.store.messages.entries import BadEntryError, Entry, entry_order, parse_entry
from smsfilter.store.messages.message import Label, Message
from smsfilter.store.messages.records import (
    Taught,
    decode_record,
    encode_json,
    fingerprint,
    forgotten_before,
    id_for_key,
    message_key,
)
from smsfilter.store.messages.rows import (
    EarlierKey,
    add_earlier_rows,
    is_running_hash,
    may_lack_earlier_rows,
    row_content,
    text_key,
)
from smsfilter.store.server.connection import Store
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.model.model import MAX_LESSON_LENGTH
from smsfilter.worker.model.stages.parameters import SPAM

_PAGE = 1000
_MAX_REPEATS = 1000


class _Row(NamedTuple):
    order: tuple[int, int]
    # `text` is a hash that identifies the row. It is the hash of the row's text and sender, in hex.
    # If the sender is not known, it is the hash of the text alone, in decimal.
    text: str
    id: str


def remember_earlier_rows(store: Store, get_reader: Callable[[], LogReader]) -> None:
    """Record the file rows that release 0.1.0 learned. This runs only once for each namespace.

    The rows are found in the records, the input stream and the replay memory.
    """
    if not may_lack_earlier_rows(store):
        return
    taught: dict[int, Taught] = {}
    # `forgotten` collects the hashes of the texts that have been forgotten.
    forgotten: list[int] = []
    rows = [*_in_records(store, taught, forgotten), *_waiting(store)]
    if read_state(store).chain:
        rows += _expired(store, get_reader(), taught)

    ids_by_text: dict[str, dict[str, None]] = defaultdict(dict)
    for row in sorted(rows):
        ids_by_text[row.text][row.id] = None
    _write(store, "taught", ((str(k), encode_json(t).decode()) for k, t in taught.items()))
    _write(store, "forgotten", (("0", text_key(text)) for text in forgotten))
    _write(
        store,
        "unclaimed",
        ((text, " ".join([*islice(ids, _MAX_REPEATS), ""])) for text, ids in ids_by_text.items()),
    )
    add_earlier_rows(store, key="taught", pairs=[], is_last=True)


def _write(store: Store, key: EarlierKey, pairs: Iterator[tuple[str, str]]) -> None:
    while page := [*islice(pairs, _PAGE)]:
        add_earlier_rows(store, key=key, pairs=page, is_last=False)


def _row(entry_id: str, message: Message, message_id: str) -> _Row:
    content = row_content(message.text or "", message.sender)
    return _Row(entry_order(entry_id), f"{fingerprint(content.decode()):x}", message_id)


def _in_records(store: Store, taught: dict[int, Taught], forgotten: list[int]) -> Iterator[_Row]:
    """Scan all the records, and yield those that seem to come from a labelled file's rows.

    Only rows that had no id of their own are yielded. They are recognised by their generated ids.

    The scan also fills in two of the arguments. `taught` gets a summary of the record of every
    learned message, by message key. `forgotten` gets the text hash of each row with a generated id
    that the filter was told to forget.
    """
    for stored_id, stored in store.redis.hscan_iter(store.keys.records, count=_PAGE):
        name, record = stored_id.decode(), decode_record(stored)
        if record.taught_at:
            taught[message_key(name)] = Taught.of(record)
        if record.forgotten and is_running_hash(name):
            forgotten.append(record.forgotten)
        elif record.arrived_with and is_running_hash(name):
            yield _row(record.entry, record, name)


def _waiting(store: Store) -> Iterator[_Row]:
    for entry in _input(store):
        if entry.text and entry.label and not entry.file_row and is_running_hash(entry.id):
            yield _row(entry.entry_id, entry, entry.id)


def _expired(store: Store, reader: LogReader, taught: dict[int, Taught]) -> Iterator[_Row]:
    """Yield the replay memory's lessons whose records have expired.

    Such a lesson may have come from a row of a file, which must not teach again if it is fed again.
    A row is recognised by the hash of its text, so a lesson whose stored text may have been cut
    short is not yielded. A summary of every lesson with an expired record, even one that is not
    yielded, is also added to `taught` under its message key.
    """
    position = max(reader.cursor.position, reader.replica.lineage.since + 1)
    for lesson in reader.replica.model.memory:
        if lesson.key not in taught:
            text = fingerprint(lesson.text) if len(lesson.text) < MAX_LESSON_LENGTH else None
            label: Label = "spam" if lesson.label == SPAM else "ham"
            taught[lesson.key] = Taught(text, label, "unknown", position)
            if text:
                yield _Row((0, lesson.place), str(text), id_for_key(lesson.key))
    for key in forgotten_before(store, position):
        taught.setdefault(key, Taught.forgotten())


def _input(store: Store) -> Iterator[Entry]:
    after = "-"
    while page := store.redis.xrange(store.keys.input, after, count=_PAGE):
        entries: Any = page
        for entry_id, fields in entries:
            after = f"({entry_id.decode()}"
            with suppress(BadEntryError):
                yield parse_entry(entry_id.decode(), [*chain.from_iterable(fields.items())])

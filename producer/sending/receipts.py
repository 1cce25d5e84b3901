"""Find out how the workers handled each row of a file: for example, as new or as a duplicate."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from smsfilter.producer.files.reader import FileRow
from smsfilter.store.learning.lessons import SharedSettings
from smsfilter.store.messages.entries import Verdict, entry_order
from smsfilter.store.messages.queue import read_progress
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.processes.shared_settings import given_values, limits_in_force
from smsfilter.store.processes.workers import has_live_worker
from smsfilter.store.server.connection import Store
from smsfilter.store.server.memory import sure_record_bytes

Status = Literal["new", "duplicate", "relabelled", "waiting", "reported", "refused", "expired"]

_POLL_S = 0.02
# Sending a file pauses while more than `_MAX_UNDER_WAY` rows are waiting for their results. This
# limits memory use. Also, a row's result is read from its record, and Redis keeps only the newest
# records. Sending too far ahead could delete a record before it has been read.
_MAX_UNDER_WAY = 50_000
# `_ROW_BYTES` is the assumed size of a row's record. A row with a longer text counts as several
# rows towards the limit on rows that are waiting for their results.
_ROW_BYTES = 1000


class Receipt(NamedTuple):
    """Holds the result of sending one row of a file: its status, such as "new", and its verdict."""

    row: FileRow
    status: Status
    verdict: Verdict | None


class Receipts:
    """Tracks the batches of rows that were sent, and yields each row's status and verdict."""

    def __init__(self, store: Store, while_waiting: Callable[[], None]) -> None:
        self._store = store
        self._while_waiting = while_waiting
        self._batches: deque[tuple[list[FileRow], list[str]]] = deque()
        self._under_way = 0
        kept = SharedSettings().limits() | limits_in_force(store) | given_values(store.settings)
        kept["retention_bytes"] = min(kept["retention_bytes"], sure_record_bytes(store))
        self._limit = min(
            _MAX_UNDER_WAY, kept["retention_messages"] / 2, kept["retention_bytes"] / _ROW_BYTES / 2
        )

    def expect(self, rows: list[FileRow], entry_ids: list[str]) -> Iterator[Receipt]:
        """Add a batch that was just sent to the batches that are waiting for their results.

        While too many rows are waiting, wait for the oldest batch and yield its rows' results.
        """
        self._batches.append((rows, entry_ids))
        self._under_way += _weight(rows)
        while self._under_way > self._limit:
            yield from self._next_batch()

    def remaining(self) -> Iterator[Receipt]:
        while self._batches:
            yield from self._next_batch()

    def _next_batch(self) -> Iterator[Receipt]:
        rows, entry_ids = self._batches.popleft()
        self._under_way -= _weight(rows)
        wait_until_done(self._store, entry_ids[-1], while_waiting=self._while_waiting)
        records = read_records(self._store, [row.entry.id for row in rows])
        for row, entry_id, record in zip(rows, entry_ids, records, strict=True):
            status = _status(row, entry_id, record)
            verdict = record.published(row.entry.id) if record and status != "refused" else None
            yield Receipt(row, status, verdict)


def _weight(rows: list[FileRow]) -> int:
    return sum(1 + len(row.entry.text or "") * 4 // _ROW_BYTES for row in rows)


def wait_until_done(
    store: Store,
    entry_id: str,
    patience_s: float | None = None,
    while_waiting: Callable[[], object] = lambda: None,
) -> bool:
    """Wait until the workers have processed the input up to `entry_id` and published the results.

    Return True when they have. If `patience_s` is given, return False after that many seconds, or
    as soon as no worker is running.
    """
    head, started_at = None, time.monotonic()
    while True:
        oldest, current_head, published = read_progress(store)
        if head is None and (not oldest or entry_order(oldest) > entry_order(entry_id)):
            head = current_head
        if head is not None and published >= min(head, current_head):
            return True
        if patience_s is not None and (
            time.monotonic() - started_at > patience_s or not has_live_worker(store)
        ):
            return False
        while_waiting()
        time.sleep(_POLL_S)


def _status(row: FileRow, entry_id: str, record: Record | None) -> Status:
    entry = row.entry
    if record is None:
        return "expired"
    if record.early:
        return "waiting"
    if entry.text and not record.holds(entry.text):
        return "refused"
    if not entry.text and record.forgotten is not None and entry.label in ("spam", "ham"):
        return "refused"
    if entry.reporter:
        return "reported"
    if record.entry == entry_id and not record.is_revived:
        return "new"
    return "relabelled" if record.changed_by == entry_id else "duplicate"

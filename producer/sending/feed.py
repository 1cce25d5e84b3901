"""Send a file's rows to the input stream in batches, optionally at a limited rate."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from smsfilter.producer.files.reader import FileRow, MessageFile
from smsfilter.producer.files.scratch import Repeats, plain_scratch_errors
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.records import fingerprint, id_for_key, message_key
from smsfilter.store.messages.rows import first_ids

# With `--rate`, messages are sent in small batches, about `_BATCHES_PER_S` per second, so that they
# arrive evenly rather than in bursts.
_BATCHES_PER_S = 20
_PAGE = 2000


def feed(
    file: MessageFile,
    sender: InputWriter,
    batch_size: int,
    rate: float | None,
    on_sent: Callable[[list[FileRow], list[str]], None],
) -> None:
    """Send a file's rows in batches, and call `on_sent` with each batch and its stream ids."""
    if rate:
        batch_size = max(1, min(batch_size, int(rate / _BATCHES_PER_S)))
    batch: list[FileRow] = []
    due_at = time.monotonic()

    def flush() -> None:
        nonlocal due_at
        if not batch:
            return
        if rate:
            time.sleep(max(0, due_at - time.monotonic()))
            # Set the time at which the next batch is due. After a pause in the input, `due_at` is
            # far in the past, and catching up would send a burst of messages. So `due_at` is first
            # moved up to just before the present.
            due_at = max(due_at, time.monotonic() - 1 / _BATCHES_PER_S) + len(batch) / rate
        _keep_first_ids(sender, [row for row in batch if row.name])
        on_sent(batch.copy(), sender.send([row.entry for row in batch]))
        batch.clear()

    # Send the partial batch whenever the reader is about to wait for more input, as from a pipe.
    # Otherwise live messages would be delayed until the batch is full.
    file.source.before_waiting = flush
    file.repeats = Repeats()
    with closing(file.repeats), plain_scratch_errors():
        for row in file:
            batch.append(row)
            if len(batch) >= batch_size:
                flush()
    flush()


def _keep_first_ids(sender: InputWriter, rows: list[FileRow]) -> None:
    """If a file's row was sent before, give it the same message id that it had the first time."""
    for start in range(0, len(rows), _PAGE):
        page = rows[start : start + _PAGE]
        asked = [_as_asked(str(row.name), row.entry) for row in page]
        found = sender.patiently(partial(first_ids, sender.store, rows=asked))
        for row, first in zip(page, found, strict=True):
            row.entry.id = first


def _as_asked(name: str, entry: Entry) -> tuple[str, str, str, str]:
    return name, entry.id, str(fingerprint(entry.text or "")), id_for_key(message_key(entry.id))

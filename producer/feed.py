"""Feed a file's rows to the stream in batches, at a chosen pace."""

import time
from collections.abc import Callable

from smsfilter.producer.files.reader import FileRow, MessageFile
from smsfilter.producer.sender import Sender

_BATCHES_PER_S = 20  # At a set rate, messages come evenly rather than in bursts.


def feed(
    file: MessageFile,
    sender: Sender,
    batch_size: int,
    rate: float | None,
    on_sent: Callable[[list[FileRow], list[str]], None],
) -> None:
    """`on_sent` gets each batch with its stream ids."""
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
            # A pause in the input earns no burst afterwards.
            due_at = max(due_at, time.monotonic() - 1 / _BATCHES_PER_S) + len(batch) / rate
        on_sent(batch.copy(), sender.send([row.entry for row in batch]))
        batch.clear()

    file.source.before_waiting = flush  # A live feed's messages must not wait for a full batch.
    for row in file:
        batch.append(row)
        if len(batch) >= batch_size:
            flush()
    flush()

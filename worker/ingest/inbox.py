"""The worker's share of the input stream."""

from typing import NamedTuple

import structlog

from smsfilter.store.connection import Store
from smsfilter.store.entries import BadEntryError, Entry, parse_entry
from smsfilter.store.keys import GROUP

log = structlog.get_logger()

LOST = "lost: someone deleted it from the stream before it was processed"


class Batch(NamedTuple):
    entries: list[Entry]
    refused: list[tuple[str, str]]  # Entry id and reason.


class Inbox:
    def __init__(self, store: Store, consumer: str) -> None:
        self._store = store
        self._consumer = consumer
        # After any error, since a reply that never came may have handed entries to this worker.
        self.may_hold_entries = True
        self.holds_suspects = False

    def join(self) -> None:
        self._store.run("join")
        self.may_hold_entries = True

    def read(self, wait_ms: int | None) -> list[tuple[bytes, list[bytes] | None]]:
        """Entries that this worker holds already come first, and suspects one at a time."""
        if self.may_hold_entries:
            if held := self._read("0", 1 if self.holds_suspects else None, None):
                return held
            self.may_hold_entries = self.holds_suspects = False
        return self._read(">", None, wait_ms)

    def take_over(self, idle_s: float) -> None:
        settings = self._store.settings
        taken, lost = self._store.run(
            "take_over",
            consumer=self._consumer,
            idle_ms=round(idle_s * 1000),
            count=10 * settings.batch_size + 5000,
            lost_reason=LOST,
            max_dead_letters=settings.max_dead_letters,
        )
        if lost:
            log.error("pending entries were deleted by someone else", lost=lost)
        if taken:
            log.warning("took over entries from a silent worker", entries=taken)
            self.may_hold_entries = self.holds_suspects = True

    def _read(
        self, after: str, count: int | None, wait_ms: int | None
    ) -> list[tuple[bytes, list[bytes] | None]]:
        # Under this two-word name the reply escapes redis-py's parsing, which is slower than ours.
        reply = self._store.redis.execute_command(
            *("XREADGROUP GROUP", GROUP, self._consumer),
            *("COUNT", count or self._store.settings.batch_size),
            *(("BLOCK", wait_ms) if wait_ms else ()),
            *("STREAMS", self._store.keys.input, after),
        )
        return reply[0][1] if reply else []


def parse_batch(read: list[tuple[bytes, list[bytes] | None]]) -> Batch:
    batch = Batch([], [])
    for entry_id, flat in read:
        if flat is None:
            batch.refused.append((entry_id.decode(), LOST))
            continue
        values = iter(flat)
        try:
            batch.entries.append(parse_entry(entry_id.decode(), dict(zip(values, values))))  # noqa: B905
        except BadEntryError as error:
            batch.refused.append((entry_id.decode(), str(error)))
    return batch

"""Find the one entry or lesson that crashes workers, by bisection."""

import secrets
from collections.abc import Sequence
from typing import Any

from smsfilter.store.messages.queue import note_attempt
from smsfilter.store.server.connection import Store

MAX_CRASHES = 3
CRASHED = f"it crashed a worker {MAX_CRASHES} times"


class Quarantine:
    """Decides how many suspects to process together: all at first, then half after each crash.

    Suspects are the entries or lessons that a worker was processing when it died, though they are
    seldom the cause. Each try is recorded in Redis before it starts, since a crash may leave no
    time to record it afterwards.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.start_afresh()

    def start_afresh(self) -> None:
        """Choose a new random id to record this worker's tries under, at startup or after a crash.

        Redis counts an unfinished try as a crash if it was recorded under another id. The id stays
        the same through a Redis outage, so an outage is not counted as a crash.
        """
        self._life = secrets.token_hex(8)
        self._notes: list[str] = []

    def start_try(self, suspects: Sequence[str]) -> int:
        """Record a new try in Redis, and return how many of the first `suspects` to process in it.

        Return 0 if the first suspect has crashed workers too often, and must become a dead letter.
        """
        stored: Any = self._store.redis.hkeys(self._store.keys.attempts)
        noted = {note.decode() for note in stored}
        # If an earlier try never finished, one of the suspects in that try crashed the worker. So
        # find where that try ended, and process only the first half of its suspects.
        ends = (n for n, name in enumerate(suspects, 1) if not noted.isdisjoint(_notes_on(name)))
        end = next(ends, None)
        group = suspects if end is None else suspects[: max(1, end // 2)]

        alone, in_a_group = _notes_on(group[-1])
        trying = alone if len(group) == 1 else in_a_group
        self._notes = [trying, *(n for name in group for n in _notes_on(name) if n in noted)]
        crashes = note_attempt(self._store, trying=trying, life=self._life)
        return 0 if len(group) == 1 and crashes >= MAX_CRASHES else len(group)

    def end_try(self) -> None:
        """Delete the record of this try, since its suspects did not crash the worker."""
        self._store.redis.hdel(self._store.keys.attempts, *self._notes)


def _notes_on(suspect: str) -> tuple[str, str]:
    return suspect, f"up to {suspect}"

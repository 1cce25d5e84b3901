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
        """Give this worker a new random id, at startup or after a crash.

        Each attempt to process suspects is recorded in Redis with this id, and the record is
        deleted when the attempt succeeds. A leftover record with another id therefore means a
        crash. A leftover record with the same id means only that a Redis outage interrupted the
        attempt, and is not counted as a crash.
        """
        self._life = secrets.token_hex(8)
        self._notes: list[str] = []

    def start_try(self, suspects: Sequence[str]) -> int:
        """Return how many of the first `suspects` to process now, and record the attempt in Redis.

        Return 0 if the first suspect has crashed workers too often, and must become a dead letter.
        """
        stored: Any = self._store.redis.hkeys(self._store.keys.attempts)
        noted = {note.decode() for note in stored}
        # An attempt processes the first N suspects. It leaves a note on suspect N in Redis, and
        # deletes the note if it does not crash. So a note on the eighth suspect means that one of
        # the first eight caused a crash, and this attempt then processes only the first four.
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

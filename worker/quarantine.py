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

        When a try starts, an unfinished record of the same try counts as a crash only if it has a
        different id. A worker keeps its id through a Redis outage, so a try that an outage
        interrupted is not counted as a crash.
        """
        self._life = secrets.token_hex(8)
        self._notes: list[str] = []

    def start_try(self, suspects: Sequence[str]) -> int:
        """Record a new try in Redis, and return N: the try is to process the first N `suspects`.

        Return 0 if the first suspect has crashed workers too often, and must become a dead letter.
        """
        stored: Any = self._store.redis.hkeys(self._store.keys.attempts)
        noted = {note.decode() for note in stored}
        # A try is recorded under the name of its last suspect. If such a record is still there, one
        # of the suspects up to that name crashed the worker. So process only the first half of
        # those.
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

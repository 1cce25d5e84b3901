"""Find the one entry or lesson that crashes workers, by bisection."""

import secrets
from collections.abc import Sequence
from typing import Any

from smsfilter.store.messages.queue import note_attempt
from smsfilter.store.server.connection import Store

MAX_CRASHES = 3
CRASHED = f"it crashed a worker {MAX_CRASHES} times"


class Quarantine:
    """Says how many suspects to try together: all at first, and half as many after each crash.

    Suspects are what a worker had in hand when it died, which is seldom their fault. A try is noted
    in Redis beforehand, since a crash may leave no time to do so afterwards.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.start_afresh()

    def start_afresh(self) -> None:
        """Begin a new life, after a crash. An outage is none, and is not counted as one."""
        self._life = secrets.token_hex(8)
        self._notes: list[str] = []

    def start_try(self, suspects: Sequence[str]) -> int:
        """Return how many of the first suspects to try now, or 0 to give up on the first."""
        stored: Any = self._store.redis.hkeys(self._store.keys.attempts)
        noted = {note.decode() for note in stored}
        # The culprit is no later than the end of any try that never came back.
        ends = (n for n, name in enumerate(suspects, 1) if not noted.isdisjoint(_notes_on(name)))
        end = next(ends, None)
        group = suspects if end is None else suspects[: max(1, end // 2)]

        alone, in_a_group = _notes_on(group[-1])
        trying = alone if len(group) == 1 else in_a_group
        self._notes = [trying, *(n for name in group for n in _notes_on(name) if n in noted)]
        crashes = note_attempt(self._store, trying=trying, life=self._life)
        return 0 if len(group) == 1 and crashes >= MAX_CRASHES else len(group)

    def end_try(self) -> None:
        """Clear the suspects that were tried: the worker is still here."""
        self._store.redis.hdel(self._store.keys.attempts, *self._notes)


def _notes_on(suspect: str) -> tuple[str, str]:
    return suspect, f"up to {suspect}"

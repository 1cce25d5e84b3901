"""Find the one entry or lesson that crashes workers, by trying suspects alone."""

import secrets

from smsfilter.store.connection import Store

MAX_CRASHES = 3
REASON = f"it crashed a worker {MAX_CRASHES} times"


class Quarantine:
    """A try is noted in Redis beforehand, since a crash may leave no time to do so afterwards."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.start_afresh()

    def start_afresh(self) -> None:
        """After a crash. An outage is none: its suspect is tried again under the same life."""
        self._life = secrets.token_hex(8)
        self._trying: str | None = None

    def may_try(self, name: str) -> bool:
        survived = self._trying if self._trying != name else None
        crashes = self._store.run(
            "attempt", survived=survived or False, trying=name, life=self._life
        )
        self._trying = name
        return bool(crashes < MAX_CRASHES)

    def acquit(self) -> None:
        if self._trying:
            self._store.run("attempt", survived=self._trying, trying=False)
            self._trying = None

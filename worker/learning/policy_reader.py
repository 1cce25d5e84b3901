"""Keep a worker's rulebook and its hold in step with Redis."""

from smsfilter.store.connection import Store
from smsfilter.store.policy import stored
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.hold import Hold
from smsfilter.worker.policy.rulebook import Rulebook


class PolicyReader:
    """Reads what has changed of the policy, the rules and the other workers' observations."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._version: str | None = None
        self.rulebook = Rulebook()
        self.now_ms = 0  # By the server's clock, at the last refresh.
        self.hold_begun_by = ""

    def refresh(self, spam_filter: Filter) -> None:
        """Call it after reading a batch: a change then decides all that was sent after it."""
        found = refresh_hold(self._store, spam_filter)
        self.now_ms, self.hold_begun_by = found.now_ms, found.hold_begun_by
        if found.policy != self._version:
            self.rulebook.set_policy(stored.read_policy(self._store))
            self._read_rules()
            self._version = found.policy

    def _read_rules(self) -> None:
        changed = stored.rules_changed_since(self._store, self._version or "")
        if changed is None:
            self.rulebook.replace_rules(stored.all_rules(self._store))
            return
        ids = [*changed]
        for start in range(0, len(ids), stored.PAGE):
            page = ids[start : start + stored.PAGE]
            self.rulebook.update(dict(zip(page, stored.read_rules(self._store, page), strict=True)))


def refresh_hold(store: Store, spam_filter: Filter) -> stored.Versions:
    found = stored.read_versions(store, observed=spam_filter.hold.observed)
    if found.observations is not None:
        spam_filter.hold = Hold(found.observed, found.observations)
    return found

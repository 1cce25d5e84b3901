"""Keep a worker's copies of the policy, rules, campaigns, variants and hold in step with Redis."""

import time
from collections.abc import Sequence

from smsfilter.store.policy import stored
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import MAX_SIGNATURES, add_signatures
from smsfilter.store.variants.stored import written_since
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.campaigns.grouping import Grouped
from smsfilter.worker.campaigns.templates import Template
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.hold import Hold
from smsfilter.worker.policy.rulebook import Rulebook

_FRESH_S = 0.5


class PolicyReader:
    """Reads the state that affects verdicts but is not in the log, such as rules and variants."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read_at = 0.0
        self._version: str | None = None
        self.rulebook, self.campaigns = Rulebook(), Campaigns()
        # `now_ms` is the time of the last refresh by Redis's clock, in Unix milliseconds.
        self.now_ms = 0
        self.hold_begun_by = ""

    def refresh(self, spam_filter: Filter, found: stored.Versions | None = None) -> None:
        """Read the latest policy, campaigns, variants and hold from Redis.

        Call this after reading a batch, so that a change applies to every message sent after it.
        """
        found = refresh_filter(self._store, spam_filter, found)
        self.now_ms, self.hold_begun_by = found.now_ms, found.hold_begun_by
        self._read_at = time.monotonic()
        while found.signatures != self.campaigns.grouper.position[0]:
            if self._propose(self.campaigns.grouper.position, []):
                break
        self.campaigns.pin(spam_filter.standings.variants)
        if found.policy != self._version:
            self.rulebook.set_policy(stored.read_policy(self._store))
            self._read_rules()
            self._version = found.policy

    def refresh_if_stale(self, spam_filter: Filter) -> None:
        if self._version is None or time.monotonic() - self._read_at > _FRESH_S:
            self.refresh(spam_filter)

    def group(self, templates: Sequence[Template]) -> Grouped:
        """Find new messages' campaigns, and agree on any new campaigns with the other workers."""
        while True:
            position = self.campaigns.grouper.position
            grouped = self.campaigns.group(templates)
            if not grouped.proposed or self._propose(position, grouped.proposed):
                return grouped

    def _propose(self, position: tuple[int, int], proposed: list[tuple[str, str]]) -> bool:
        grouper = self.campaigns.grouper
        with_them = grouper.position
        # This worker is about to propose signatures for new campaigns to Redis. Take them out of
        # the worker's own list until Redis accepts them, so that they are not kept if the call
        # fails.
        grouper.move_to(position)
        reply = add_signatures(
            self._store, after=position[0], proposed=proposed, most=MAX_SIGNATURES
        )
        if reply.is_taken:
            grouper.move_to(with_them)
        elif reply.entries:
            grouper.add_shared(reply.entries)
        # Redis refused the proposed campaign signatures, which means that its list of signatures
        # differs from this worker's. It sent back no newer signatures, so it must have lost some,
        # in a failover or a flush. Drop this worker's signatures that Redis no longer has.
        else:
            grouper.move_to((reply.written, position[1]))
        return reply.is_taken

    def _read_rules(self) -> None:
        store = self._store
        ids = stored.changed_since(store, self._version or "")
        if ids is None:
            self.rulebook.replace_rules(stored.all_rules(store))
            return
        for start in range(0, len(ids), stored.PAGE):
            page = ids[start : start + stored.PAGE]
            self.rulebook.update(dict(zip(page, stored.read_rules(store, page), strict=True)))


def refresh_filter(
    store: Store, spam_filter: Filter, found: stored.Versions | None = None
) -> stored.Versions:
    """Update a filter's hold and variants from Redis.

    Return the version numbers of the policy, the variants and the other shared state in Redis.
    """
    found = found or stored.read_versions(store, observed=spam_filter.hold.observed)
    if found.observations is not None:
        spam_filter.hold = Hold(found.observed, found.observations)
    variants = spam_filter.standings.variants
    if found.variants != variants.version:
        # After a failover, the variants' version in Redis can be lower than this worker's. All the
        # variants are then read again.
        has_gone_back = found.variants < variants.version
        variants.adopt(written_since(store, 0 if has_gone_back else variants.version))
        variants.version = found.variants
    return found

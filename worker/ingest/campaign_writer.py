"""Write what a worker has counted of campaigns and of their variants."""

import time

import structlog
from msgspec.structs import replace

from smsfilter.store import campaigns as stored
from smsfilter.store.connection import Store
from smsfilter.store.scripts import Call
from smsfilter.store.variants import stored as stored_variants
from smsfilter.store.variants.variant import MAX_LABELS
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.campaigns.standing import Standings
from smsfilter.worker.campaigns.tally import MAX_WAITING

log = structlog.get_logger()

# Campaigns in one script. Live messages wait for it, so it is small unless they come in bulk.
_FEW, _MANY = 10, 200
# A campaign costs Redis as much as five messages do. So while traffic never pauses, only so many
# are written in a second, once a store of credit is spent.
_A_SECOND, _MOST_CREDIT = 250, 1000


class CampaignWriter:
    """Counts need not be exact after a crash, so they are written apart from the commits."""

    def __init__(self, store: Store, campaigns: Campaigns, standings: Standings) -> None:
        self._store, self._campaigns, self._standings = store, campaigns, standings
        self._credit, self._credited_at = float(_MOST_CREDIT), time.monotonic()
        self._sent: Call[list[str]] | None = None

    @property
    def has_work(self) -> bool:
        return self._campaigns.tally.waiting > 0 or self._standings.variants.has_updates

    def write_if_due(self, batch_size: int, *, is_behind: bool) -> None:
        """Write some campaigns, after a batch of this size."""
        tally, now = self._campaigns.tally, time.monotonic()
        earned = _A_SECOND * (now - self._credited_at) if batch_size else _MOST_CREDIT
        self._credit, self._credited_at = min(_MOST_CREDIT, self._credit + earned), now
        if self._credit >= (_MANY if is_behind else _FEW):
            room = min(int(self._credit), _MANY if is_behind else max(_FEW, batch_size or _MANY))
            for start in range(0, room if self.has_work else 0, _MANY):
                self._credit -= self._write(min(_MANY, room - start))
        while tally.waiting > MAX_WAITING:
            self._write_campaigns(_MANY)
        if not is_behind:
            self._finish()

    def write_all(self) -> None:
        while self.has_work:
            self._write(_MANY)
        self._finish()

    def _write(self, count: int) -> int:
        """Write up to so many variants and so many campaigns, and return how many that was."""
        return max(self._write_variants(count), self._write_campaigns(count))

    def _write_variants(self, count: int) -> int:
        variants = self._standings.variants
        if not (updates := variants.take_updates(count)):
            return 0
        for update in (update for update in updates if update.variant.is_kept):
            signature = variants.signatures.get(update.variant.campaign, "")
            update.variant = replace(update.variant, signature=signature)
        limits = stored_variants.MAX_ESTABLISHED, stored_variants.MAX_OTHERS
        before, after = stored_variants.update_variants(
            self._store, updates=updates, most=limits, most_labels=MAX_LABELS
        )
        if before == variants.version:  # Nobody else has written, so there is nothing to read.
            variants.version = after
        return len(updates)

    def _write_campaigns(self, count: int) -> int:
        campaigns, standings = self._campaigns, self._standings
        if not (updates := campaigns.tally.take(count, first=[*standings.urgent])):
            return 0
        signatures = campaigns.grouper.signatures_of([update.id for update in updates])
        for update, signature in zip(updates, signatures, strict=True):
            urgent = standings.urgent.pop(update.id, None)
            update.urgent_at = urgent.last_seen if urgent and standings.is_urgent(urgent) else 0
            update.is_kept = update.id in standings.variants.signatures
            update.signature = signature
        self._finish()
        self._sent = stored.update_campaigns.start(
            self._store,
            updates=updates,
            most=stored.MAX_CAMPAIGNS,
            minute_ms=stored.MINUTE_MS,
            recent_ms=stored.RECENT_MS,
            lag_ms=campaigns.clock.lag_ms,
            is_lag_sure=campaigns.clock.is_sure,
        )
        return len(updates)

    def _finish(self) -> None:
        """Read the reply to the last write. A worker that is behind does so only later."""
        sent, self._sent = self._sent, None
        if sent is None:
            return
        with sent:
            for name in sent.reply():
                log.warning("a campaign looks like abuse", campaign=name)

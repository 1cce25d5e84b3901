"""Write what a worker has counted of campaigns, and the rulings that come through the stream."""

import time

import structlog
from msgspec import json

from smsfilter.store import campaigns as stored
from smsfilter.store.connection import Store
from smsfilter.store.entries import Entry, Verdict
from smsfilter.store.lessons import Unlabelled
from smsfilter.store.message import Message
from smsfilter.store.policy.senders import canonical
from smsfilter.store.records import read_records
from smsfilter.store.scripts import Call
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.campaigns.tally import MAX_WAITING
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.rulebook import Rulebook

log = structlog.get_logger()

# Campaigns in one script. Live messages wait for it, so it is small unless they come in bulk.
_FEW, _MANY = 10, 200
# A campaign costs Redis as much as five messages do. So while traffic never pauses, only so many
# are written in a second, once a store of credit is spent.
_A_SECOND, _MOST_CREDIT = 250, 1000


class CampaignWriter:
    """Counts need not be exact after a crash, so they are written apart from the commits."""

    def __init__(self, store: Store, campaigns: Campaigns, rulebook: Rulebook) -> None:
        self._store, self._campaigns, self._rulebook = store, campaigns, rulebook
        self._credit, self._credited_at = float(_MOST_CREDIT), time.monotonic()
        self._sent: Call[stored.Updated] | None = None

    @property
    def has_work(self) -> bool:
        return self._campaigns.tally.waiting > 0

    def write_if_due(self, batch_size: int, *, is_behind: bool) -> None:
        """Write some campaigns, after a batch of this size."""
        tally, now = self._campaigns.tally, time.monotonic()
        earned = _A_SECOND * (now - self._credited_at) if batch_size else _MOST_CREDIT
        self._credit, self._credited_at = min(_MOST_CREDIT, self._credit + earned), now
        if self._credit >= (_MANY if is_behind else _FEW):
            room = min(int(self._credit), _MANY if is_behind else max(_FEW, batch_size or _MANY))
            for start in range(0, room if tally.waiting else 0, _MANY):
                self._credit -= self._write(min(_MANY, room - start))
        while tally.waiting > MAX_WAITING:
            self._write(_MANY)
        if not is_behind:
            self._finish()

    def write_all(self) -> None:
        while self.has_work:
            self._write(_MANY)
        self._finish()

    def rule(self, entry: Entry) -> None:
        """Take a late label for the whole campaign of its message. To repeat it is harmless."""
        [record], campaigns = read_records(self._store, [entry.id]), self._campaigns
        if not (record and record.text) or (entry.waited and record.label != entry.label):
            return
        [cleaned] = clean([record.text])
        name, contacts = campaigns.found(cleaned)
        if name is None:
            return
        sender = canonical(record.sender or "", self._rulebook.region_of(record.customer))
        name = record.campaign or name
        ruled = campaigns.rulings.get(name)
        if ruled and not (ruled.covers(contacts) or name.endswith(stored.COPIES)):
            name += stored.COPIES  # It came before the ruling that does not cover it.
        old, new = campaigns.rulings.get(name), None
        if entry.label == "spam" or entry.label == "ham":
            if name != record.campaign:
                step = Unlabelled(record.text, sender=sender or None, customer=record.customer)
                step.sent_at = record.time_ms
                verdict = Verdict(
                    entry.id, record.verdict or "unsure", record.score or 0, 0, campaign=name
                )
                campaigns.tally.add([(step, verdict)], {entry.id: contacts}, {record.text: cleaned})
            self.write_all()
            basis = stored.read_basis(self._store, name) or stored.Basis(
                campaigns.grouper.signatures_of([name])[0]
            )
            new = stored.after_ruling(
                old, name, basis, Message(None, entry.id, sender, entry.label), contacts
            )
        with stored.write_ruling(
            self._store, name, old, new, "a late label", teaches=False
        ) as call:
            call.reply()

    def _write(self, count: int) -> int:
        """Start to write up to so many campaigns, and return how many there are."""
        campaigns = self._campaigns
        if not (updates := campaigns.tally.take(count, campaigns.templates.owners)):
            return 0
        for update, signature in zip(
            updates, campaigns.grouper.signatures_of([u.id for u in updates]), strict=True
        ):
            update.signature = signature
        self._finish()
        self._sent = stored.update_campaigns.start(
            self._store,
            updates=updates,
            most=stored.MAX_CAMPAIGNS,
            most_owners=stored.MAX_OWNERS,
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
            owners, suspicious = sent.reply()
        campaigns = self._campaigns
        for name, owner in owners:
            campaigns.templates.adopt(name, json.decode(owner, type=stored.Owners))
        for name in suspicious:
            log.warning("a new campaign looks like abuse", campaign=name)

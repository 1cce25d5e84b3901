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
_FEW, _MANY = 25, 200
_EVERY_S, _EVERY_S_WHEN_BEHIND = 0.1, 1.0


class CampaignWriter:
    """Counts need not be exact after a crash, so they are written apart from the commits."""

    def __init__(self, store: Store, campaigns: Campaigns, rulebook: Rulebook) -> None:
        self._store, self._campaigns, self._rulebook = store, campaigns, rulebook
        self._written_at = 0.0
        self._sent: Call[stored.Updated] | None = None

    @property
    def has_work(self) -> bool:
        return self._campaigns.tally.waiting > 0

    def write_if_due(self, batch_size: int, *, is_behind: bool) -> None:
        """Write some campaigns, after a batch of this size."""
        tally, since_s = self._campaigns.tally, time.monotonic() - self._written_at
        if is_behind:
            room = _MANY * (since_s >= _EVERY_S_WHEN_BEHIND)
        else:
            room = max(_FEW, batch_size) * (since_s >= _EVERY_S or not 0 < batch_size < 2 * _FEW)
        while (room > 0 and tally.waiting) or tally.waiting > MAX_WAITING:
            self._write(min(room, _MANY) if room > 0 else _MANY)
            room -= _MANY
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
                step.sent_at = Entry(sent_at=record.sent_at, entry_id=record.entry).time_ms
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

    def _write(self, count: int) -> None:
        campaigns, self._written_at = self._campaigns, time.monotonic()
        updates = campaigns.tally.take(count, campaigns.templates.owners)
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
        )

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

"""Convert the campaigns of release 0.2.0 into variants, and rank customers by blocked messages.

The variants are rebuilt from the records that are still kept, and from each campaign's example
message. Several workers may run this upgrade at once, and an interrupted worker may run it again.
"""

from collections import Counter, defaultdict
from itertools import combinations, islice, product
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from smsfilter.store.messages.entries import Verdict
from smsfilter.store.messages.message import Label
from smsfilter.store.messages.records import Record, message_key, pages_back, read_records
from smsfilter.store.policy.senders import canonical
from smsfilter.store.policy.stored import PAGE, read_policy
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store
from smsfilter.store.variants import stored
from smsfilter.store.variants.campaigns import Campaign
from smsfilter.store.variants.rulings import plan_ruling, write_ruling
from smsfilter.store.variants.targets import is_phone_number, pattern_of
from smsfilter.store.variants.variant import (
    ESTABLISHED_MESSAGES,
    ESTABLISHED_MS,
    MAX_LABELS,
    Ruling,
    Variant,
    campaign_of,
    new_variant,
    source_of,
)
from smsfilter.store.variants.wording import Wording
from smsfilter.worker.campaigns.inherited import old_hash_of, placeholder_name
from smsfilter.worker.campaigns.signature import signatures, to_text
from smsfilter.worker.campaigns.targets import targets_in
from smsfilter.worker.campaigns.variants import Sighting, Variants
from smsfilter.worker.model.text.triage import clean

# Variants are rebuilt from at most this many of the newest records of each source in a campaign.
_RECORDS_A_SOURCE = 50
_SENDER_BITS = 32


class _OldCampaign(Campaign):
    signature: str = ""
    example_sender: str | None = None


class _OldRuling(Struct):
    label: Label
    signature: str
    message: str | None = None
    replaced: Label | None = None
    # `covered` holds hashes of the link hosts and phone numbers that the ruling applied to. A None
    # in place of a hash means that the ruling applied whatever the phone number was.
    covered: list[list[int | None]] = []


@script
def rank_stored_blocks(store: Store) -> None:
    """Rank customers by how many of their messages were blocked, unless a ranking exists.

    Release 0.2.0 stored the counts, but no ranking.
    """


def upgrade_campaigns(store: Store) -> None:
    """Convert the campaigns and rulings of 0.2.0 into variants, if the namespace has any."""
    redis, keys = store.redis, store.keys
    old_keys = f"{keys.campaigns}:rulings", f"{keys.campaigns}:owners"
    is_new = redis.hexists(keys.policy_state, "variants") or not redis.exists(keys.campaigns)
    if is_new and not redis.exists(*old_keys):
        return
    rulings = _read(store, old_keys[0], _OldRuling)
    owners = _read(store, old_keys[1], dict[int, tuple[int, int, int]])
    campaigns = _read(store, keys.campaigns, _OldCampaign)
    campaigns |= {name: _OldCampaign(name) for name in rulings if name not in campaigns}
    upgrade, records = _Upgrade(store), _records_by_campaign(store)
    for name, campaign in campaigns.items():
        for key, times in owners.get(name, {}).items():
            upgrade.add_template(campaign, key, *times)
    for name, campaign in campaigns.items():
        upgrade.add_messages(campaign, records[name], rulings.get(name))
    upgrade.write()
    # Add ham rulings first, since they limit which variants a spam ruling reaches.
    for name in sorted(rulings, key=lambda name: rulings[name].label):
        upgrade.add_ruling(name, rulings[name])

    # Delete the campaigns that release 0.2.0 named "ID-copies". Their messages are variants of the
    # campaign "ID" after the upgrade.
    for name in (name for name in campaigns if name != campaign_of(name)):
        for key in (keys.active, keys.busiest, keys.suspicious):
            redis.zrem(key, name)
        redis.hdel(keys.examples, campaigns[name].example_id or "")
        redis.hdel(keys.campaigns, name)
        redis.unlink(*(f"{keys.campaigns}:{name}:{one}" for one in ("senders", "recipients")))
    redis.unlink(*old_keys)


class _Upgrade:
    def __init__(self, store: Store) -> None:
        self._store, self._policy, self._variants = store, read_policy(store), Variants()
        self._signatures: dict[str, str] = {}
        # In release 0.2.0, a ruling was made by labelling one message, and applied to a campaign.
        # `_ruled` maps such a campaign's id to the variant of the labelled message, or to stand-ins
        # for it if the message's record is gone. `_decided` maps the campaign's id to the variants
        # of all the messages that the ruling applied to.
        self._ruled, self._decided = (defaultdict[str, list[Variant]](list) for _ in range(2))

    def add_template(
        self, campaign: _OldCampaign, key: int, first: int, last: int, size: int
    ) -> None:
        """Add a placeholder variant for a long-standing sender of a campaign from release 0.2.0.

        That release kept only a hash of the sender, so the real variant cannot be built yet. The
        placeholder keeps the sender's message count and first and last times. When a message from
        that sender arrives, the message's variant inherits them.
        """
        if size < ESTABLISHED_MESSAGES or last - first < ESTABLISHED_MS:
            return
        written = [(host, f"www.{host}") for host in campaign.hosts]
        choices = (
            hosts for n in (1, 2) for some in combinations(written, n) for hosts in product(*some)
        )
        hashed = key >> _SENDER_BITS
        hosts = next((one for one in choices if old_hash_of(one) == hashed), ()) if hashed else ()
        links = " ".join(f"https://{host}/" for host in hosts)
        source = None, placeholder_name(key % 2**_SENDER_BITS)
        targets = targets_in(links, clean([links])[0], None)[0]
        variant = new_variant(campaign_of(campaign.id), source, targets)
        variant.size = variant.delivered = size
        variant.first_seen = variant.first_delivered = first
        variant.last_seen = variant.last_delivered = last
        self._variants.add(variant)

    def add_messages(
        self, campaign: _OldCampaign, records: dict[str, Record], ruling: _OldRuling | None
    ) -> None:
        """Count the stored messages of a campaign from release 0.2.0 in their new variants.

        If the campaign had a ruling, also note which variants that ruling applied to.
        """
        name = campaign_of(campaign.id)
        if campaign.id == name or name not in self._signatures:
            example = campaign.example and to_text(signatures(clean([campaign.example]))[0])
            self._signatures[name] = example or (ruling.signature if ruling else campaign.signature)
        ruled_id = (ruling and ruling.message) or campaign.example_id or ""
        [ruled] = read_records(self._store, [ruled_id])
        kept = records | ({ruled_id: ruled} if ruled and ruled.text else {})
        by_id = {
            one: self._count(name, one, kept[one])
            for one in sorted(kept, key=lambda one: kept[one].time_ms)
        }
        if not ruling:
            return
        if ruled_id in by_id:
            self._ruled[campaign.id] = [self._as_it_is_now(name, kept[ruled_id])]
        else:
            self._ruled[campaign.id] = self._from_example(campaign, ruling)
        self._decided[campaign.id] = [
            self._as_it_is_now(name, record)
            for one, record in kept.items()
            if (record.published(one) or Verdict(one, "unsure", 0, 0)).was_ruled
            or (ruling.label == "ham" and by_id[one].targets == self._ruled[campaign.id][0].targets)
            or campaign.id != name
        ]

    def write(self) -> None:
        limits = stored.MAX_ESTABLISHED, stored.MAX_OTHERS
        while updates := self._variants.take_updates(
            [*islice(self._variants.waiting_updates, PAGE // 5)]
        ):
            # Write only each variant's totals and no increments, so that running the upgrade again
            # does not count messages twice.
            for update in updates:
                update.size = update.delivered = 0
                update.variant = self._signed(update.variant)
            stored.update_variants(
                self._store, updates=updates, most=limits, most_labels=MAX_LABELS
            )

    def add_ruling(self, campaign_id: str, old: _OldRuling) -> None:
        """Convert a ruling on a whole campaign, from release 0.2.0, into rulings on its variants.

        The old ruling was made by labelling one message, whose variant always gets the new ruling.
        So do the other variants that the old ruling applied to. But a `spam` ruling skips any of
        those that is established, or is already blocked by the ruling on another variant.
        """
        [taught] = read_records(self._store, [old.message or ""])
        ruling = Ruling(
            (taught and taught.labelled_by) or "0-1", old.label, old.message, old.replaced
        )
        named, wording = self._ruled[campaign_id], Wording([])
        for variant in {one.id: one for one in (*named, *self._decided[campaign_id])}.values():
            is_spared = old.label == "spam" and (
                variant.is_established or wording.is_reached(variant)
            )
            if variant not in named and is_spared:
                continue
            plan = plan_ruling(self._store, self._signed(variant), old.label, None, ruling.order)
            if not plan.old:
                plan.variant.ruling = ruling
                with write_ruling(self._store, plan, "the upgrade") as call:
                    call.reply()
            wording, ruling = Wording(plan.variants), Ruling(ruling.order, old.label)

    def _from_example(self, campaign: _OldCampaign, ruling: _OldRuling) -> list[Variant]:
        """Create the variants that take over a ruling which release 0.2.0 gave to a whole campaign.

        They are built from the campaign's example text, because the message that was ruled on no
        longer has a record. A `ham` ruling gets a variant for each of the campaign's customers, and
        a `spam` ruling gets one for the first customer only.
        """
        text = campaign.example or " ".join(f"https://{host}/" for host in [*campaign.hosts][:1])
        customers: list[str | None] = [*campaign.customers] or [None]
        has_references = any(None in covered for covered in ruling.covered)
        found = []
        for customer in customers if ruling.label == "ham" else customers[:1]:
            record = Record(text, sender=campaign.example_sender, customer=customer)
            record.entry = f"{campaign.last_seen or 1}-0"
            seen = self._sighting("", record)
            if has_references:
                domains = tuple(one for one in seen.targets if not is_phone_number(one))
                seen.targets = pattern_of(seen.targets, domains)
            variant = self._variants.find(campaign_of(campaign.id), seen.source, seen.targets)
            self._variants.count(variant, seen)
            found.append(variant)
        return found

    def _count(self, campaign: str, message_id: str, record: Record) -> Variant:
        seen, variants = self._sighting(message_id, record), self._variants
        variant = variants.place(campaign, seen.source, seen.targets)
        variant = variants.inherit(variant, self._sender_of(record), keeps=True)
        variants.count(variant, seen)
        return variant

    def _as_it_is_now(self, campaign: str, record: Record) -> Variant:
        seen = self._sighting("", record)
        return self._variants.find(campaign, seen.source, seen.targets)

    def _sighting(self, message_id: str, record: Record) -> Sighting:
        text, region = record.text or "", self._policy.terms(record.customer).region
        return Sighting(
            message_id,
            record.customer,
            self._sender_of(record),
            targets_in(text, clean([text])[0], region)[0],
            record.time_ms,
            record.score or 0,
            record.counts_as_blocked,
            (message_key(message_id), record.label) if record.label else None,
        )

    def _sender_of(self, record: Record) -> str:
        return canonical(record.sender or "", self._policy.terms(record.customer).region)

    def _signed(self, variant: Variant) -> Variant:
        return replace(variant, signature=self._signatures.get(variant.campaign, ""))


def _read(store: Store, key: str, kind: Any) -> dict[str, Any]:
    found = store.redis.hscan_iter(key, count=PAGE)
    return {name.decode(): json.decode(value, type=kind) for name, value in found}


def _records_by_campaign(store: Store) -> defaultdict[str, dict[str, Record]]:
    found, taken = defaultdict[str, dict[str, Record]](dict), Counter[object]()
    for page in pages_back(store):
        for name, record in zip(page.ids[::-1], page.records[::-1], strict=True):
            if record and record.campaign and record.text:
                key = record.campaign, source_of(record.customer, record.sender)
                taken[key] += 1
                if taken[key] <= _RECORDS_A_SOURCE:
                    found[record.campaign][name] = record
    return found

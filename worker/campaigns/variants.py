"""Keep a worker's in-memory copy of the variants, and count messages and labels in them."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from smsfilter.store.messages.message import Label
from smsfilter.store.variants import stored
from smsfilter.store.variants.stored import VariantUpdate
from smsfilter.store.variants.targets import Targets, is_phone_number
from smsfilter.store.variants.variant import (
    ESTABLISHED_LABELS,
    MAX_LABELS,
    Source,
    Variant,
    new_variant,
    source_of,
)
from smsfilter.worker.campaigns.imitation import NamedWording
from smsfilter.worker.campaigns.inherited import PLACEHOLDER, placeholder_for
from smsfilter.worker.campaigns.varying import SourceVariants

_HOUR_MS = 3_600_000
# A worker evicts variants from its memory in bulk, and `_SLACK` sets how often. At 1.2, the
# variants may grow between two evictions by 20% of `MAX_OTHERS`, which is the limit on variants
# that are not established.
_SLACK = 1.2
_NO_WORDING = NamedWording([])


class Sighting(Struct, gc=False):
    """Holds the facts about one message that are needed to count the message in its variant."""

    id: str
    customer: str | None
    sender: str | None
    targets: Targets
    sent_at: int
    score: float
    # `is_blocked` is True if the message was blocked, or would have been if the policy's mode were
    # `block`.
    is_blocked: bool
    # `label` is a pair of the message's key (a hash of its id) and its label, or None if the
    # message has no label.
    label: tuple[int, Label] | None = None

    @property
    def source(self) -> Source:
        return source_of(self.customer, self.sender)


class Repeats(NamedTuple):
    """Holds the totals of some messages of one variant that all reused an earlier verdict.

    For speed, such messages are added to the variant's counts together, and not one by one.
    """

    size: int
    blocked: int
    scores: float  # `scores` is the sum of the scores of the messages in these totals.
    since: int
    last_seen: int
    # `sample` is the id of one of the counted messages, which may become the variant's example.
    sample: str


class Variants:
    """Holds all the variants that a worker knows, and the changes not yet written to Redis."""

    def __init__(self) -> None:
        self.by_id: dict[str, Variant] = {}
        # Redis numbers each write of a variant in sequence. This worker has read all the writes up
        # to and including number `version`.
        self.version = 0
        # `signatures` maps the id of each campaign that has a ruled or established variant to the
        # campaign's signature. These campaigns are protected from eviction.
        self.signatures: dict[str, str] = {}
        self._newly_kept: set[str] = set()
        self._by_source: dict[tuple[str, Source], SourceVariants] = {}
        self._by_campaign: dict[str, dict[str, Variant]] = {}
        self._wordings: dict[str, NamedWording] = {}
        self._established: set[str] = set()
        self._judged: dict[tuple[Source, bool], tuple[set[str], set[str]]] = {}
        self.established_sources = Counter[Source]()
        # `sources_by_target` maps each target to the sources that have an established variant with
        # that target.
        self.sources_by_target: dict[str, Counter[Source]] = {}
        self._updates: dict[str, VariantUpdate] = {}
        self._hurried: set[str] = set()
        self._evict_at = 0.0
        # `changed` collects the campaigns, sources and targets whose variants have changed in a way
        # that can affect verdicts. Cached decisions that depend on them must be dropped.
        self.changed: set[Hashable] = set()
        # `has_placeholders` is True once the worker has a placeholder variant, which holds an
        # established template that version 0.2.0 stored. See `inherited.py`.
        self.has_placeholders = False

    @property
    def waiting_updates(self) -> Collection[str]:
        """The ids of the variants that have changes which are not yet written to Redis."""
        return self._updates.keys()

    def wording(self, campaign: str) -> NamedWording:
        if not (found := self._wordings.get(campaign)):
            if campaign not in self._by_campaign:
                return _NO_WORDING
            found = self._wordings[campaign] = NamedWording(self._by_campaign[campaign].values())
        return found

    def judged(self, source: Source, *, has_targets: bool) -> tuple[int, int]:
        """Return how many of a source's variants the operator has marked as ham, and as spam.

        If `has_targets` is True, only variants with targets are counted. Otherwise only variants
        without targets are counted.
        """
        ham, spam = self._judged.get((source, has_targets), ((), ()))
        return len(ham), len(spam)

    def find(self, campaign: str, source: Source, targets: Targets) -> Variant:
        """Return the variant with this campaign, source and targets.

        If no such variant exists, return a new, empty variant without storing it.
        """
        theirs = self._by_source.get((campaign, source))
        return (theirs and theirs.find(targets)) or new_variant(campaign, source, targets)

    def place(self, campaign: str, source: Source, targets: Targets) -> Variant:
        """Return the variant in which to count a message with this campaign, source and targets.

        Unlike `find`, this may merge or split variants. If a source's messages each link to another
        domain, say, their variants are merged into one with the target "(any domain)". If one
        domain then keeps recurring, it is split off into a variant of its own.
        """
        theirs = self._by_source.get((campaign, source))
        if not theirs:
            return new_variant(campaign, source, targets)
        if variant := theirs.by_targets.get(targets):
            return variant
        if varying := theirs.find(targets):
            steady = theirs.note_varying(varying, targets)
            return self._split(varying, steady) if steady else varying
        pattern, one_offs = theirs.common_pattern(targets)
        variant = new_variant(campaign, source, pattern)
        return self._merge(variant, one_offs) if one_offs else variant

    def inherit(self, variant: Variant, sender: str, *, keeps: bool) -> Variant:
        """Give a variant the counts and labels that smsfilter 0.2.0 stored for the same template.

        Since the upgrade, that data has been held in a placeholder variant. If no placeholder
        matches, return `variant` as it is. If `keeps` is True, merge the placeholder into `variant`
        and return `variant`. If it is False, change nothing, and return a copy of the placeholder
        that has the id of `variant`.
        """
        theirs = self._by_source.get((variant.campaign, (None, placeholder_for(sender))))
        domains = tuple([one for one in variant.targets if not is_phone_number(one)])
        if not (placeholder := theirs and theirs.by_targets.get(domains)):
            return variant
        return self._merge(variant, [placeholder]) if keeps else replace(placeholder, id=variant.id)

    def add(self, variant: Variant) -> None:
        """Store a variant whose counts are already filled in, and queue it for writing to Redis."""
        self._update_of(variant)
        self._note_standing(variant)

    def count(self, variant: Variant, seen: Sighting) -> None:
        """Count one message in its variant, and record the message's label if it has one."""
        update, at = self._update_of(variant), seen.sent_at
        variant.size += 1
        variant.first_seen = min(variant.first_seen or at, at)
        variant.last_seen = max(variant.last_seen, at)
        update.size += 1
        update.scores += seen.score
        update.since, update.sample = min(update.since or at, at), update.sample or seen.id
        if seen.is_blocked:
            update.blocked += 1
        else:
            update.delivered += 1
            variant.delivered += 1
            variant.first_delivered = min(variant.first_delivered or at, at)
            variant.last_delivered = max(variant.last_delivered, at)
            if variant.id not in self._established and variant.is_established:
                self._note_standing(variant)
        if seen.label:
            self.label(variant, *seen.label)

    def count_repeats(self, variant_id: str, repeats: Repeats) -> None:
        """Add to a variant the totals of its messages that reused a cached decision.

        Unlike `count`, this does not check whether the messages make the variant established. They
        cannot, because a decision is reused only while more messages cannot change how the variant
        is treated.
        """
        if not (variant := self.by_id.get(variant_id)):
            return
        update, delivered = self._update_of(variant), repeats.size - repeats.blocked
        variant.size += repeats.size
        variant.delivered += delivered
        variant.last_seen = max(variant.last_seen, repeats.last_seen)
        update.size += repeats.size
        update.delivered += delivered
        update.blocked += repeats.blocked
        update.scores += repeats.scores
        update.since = min(update.since or repeats.since, repeats.since)
        update.sample = update.sample or repeats.sample

    def take_changed(self) -> set[Hashable]:
        """Return and clear the set of campaigns, sources and targets whose variants have changed.

        Only changes that can affect verdicts are included. The caller must drop the cached
        decisions that depend on anything in the set.
        """
        changed, self.changed = self.changed, set()
        return changed

    def label(self, variant: Variant, key: int, label: Label | None) -> None:
        """Set the label of one of a variant's messages, or remove the label if `label` is None."""
        labels, name = variant.labels or {}, f"{key:x}"
        if labels.get(name) == label or not variant.size:
            return
        before = _what_labels_say(variant)
        labels.pop(name, None)
        if label:
            labels[name] = label
        while len(labels) > MAX_LABELS:
            del labels[next(iter(labels))]
        variant.labels = labels or None
        self.changed.add(variant.campaign)
        changed = self._update_of(variant).labels
        changed[name] = label or False
        if len(changed) > 2 * MAX_LABELS:
            del changed[next(iter(changed))]
        if before != _what_labels_say(variant):
            self._note_standing(variant)

    def withdraw_label(self, campaign: str, key: int) -> None:
        for variant in self._by_campaign.get(campaign, {}).values():
            if variant.labels:
                self.label(variant, key, None)

    def note_ham_report(self, variant: Variant) -> None:
        if variant.size and not variant.is_reported_ham:
            variant.is_reported_ham = True
            self._update_of(variant)
            self._note_standing(variant)

    def hurry(self, variant: Variant) -> None:
        """Mark a variant's unwritten changes to be written to Redis ahead of the other counts.

        This is for changes on which another worker's verdict, or an alert, may depend.
        """
        if variant.id in self._updates:
            self._hurried.add(variant.id)

    def take_hurried(self) -> set[str]:
        hurried, self._hurried = self._hurried, set()
        return hurried

    def take_updates(self, ids: Iterable[str]) -> list[VariantUpdate]:
        """Remove the queued updates of the variants with these ids, and return them for writing."""
        updates = [self._updates.pop(name) for name in ids if name in self._updates]
        for update in updates:
            update.is_established = update.variant.id in self._established
        return updates

    def take_newly_kept(self) -> set[str]:
        """Return the campaigns that gained a ruled or established variant since the last call."""
        found, self._newly_kept = self._newly_kept, set()
        return found

    def campaigns_to_keep(self) -> list[str]:
        """Return the ids of the campaigns that have a ruled or established variant.

        The list runs from the least important campaign to the most important. Campaigns with a
        ruling come after those with none. Within each of these two groups, campaigns with recent
        and large variants come last.
        """
        kept = sorted(
            (one for one in self.by_id.values() if one.is_kept),
            key=lambda one: (not one.ruled, -_rank(one)),
        )
        return [*dict.fromkeys(one.campaign for one in kept)][::-1]

    def adopt(self, found: Iterable[Variant]) -> None:
        """Merge in variants read from Redis, keeping the local changes that are not written yet."""
        for theirs in found:
            if theirs.signature and theirs.is_kept:
                self.signatures[theirs.campaign] = theirs.signature
            theirs.signature = ""
            if not (own := self.by_id.get(theirs.id)):
                self._add(theirs)
                self._note_standing(theirs)
                continue
            before = _standing_of(own)
            _combine(own, theirs)
            waiting = self._updates[own.id].labels if own.id in self._updates else {}
            labels = (theirs.labels or {}) | waiting
            own.labels = {k: v for k, v in labels.items() if not isinstance(v, bool)} or None
            own.ruling, own.familiar = theirs.ruling, theirs.familiar
            if before != _standing_of(own):
                self._note_standing(own)

    def _update_of(self, variant: Variant) -> VariantUpdate:
        if not (update := self._updates.get(variant.id)):
            if variant.id not in self.by_id:
                self._add(variant)
            update = self._updates[variant.id] = VariantUpdate(variant)
        return update

    def _merge(self, varying: Variant, one_offs: list[Variant]) -> Variant:
        """Merge the variants in `one_offs` into the more general variant `varying`, and return it.

        For example, variants that each link to another shop become one with the target "(any
        domain)". `varying` takes over their counts and labels, and they are deleted. A variant that
        has a ruling is neither merged nor deleted.
        """
        update = self._update_of(varying)
        for one in (one for one in one_offs if not one.ruled):
            size, delivered = varying.size + one.size, varying.delivered + one.delivered
            _combine(varying, one)
            varying.size, varying.delivered = size, delivered
            varying.labels = (varying.labels or {}) | (one.labels or {}) or None
            update.absorbed.append(one.id)
            self._remove(one)
        update.labels |= varying.labels or {}
        self._note_standing(varying)
        return varying

    def _split(self, varying: Variant, targets: Targets) -> Variant:
        """Give a recurring domain or number its own variant, apart from a catch-all variant.

        For example, the catch-all `varying` has the target "(any domain)", but many of its messages
        link to shop.com. That may be a popular merchant, which must not be blocked, or a scam. To
        allow for both, the new variant starts out established but is marked for review. It starts
        out empty instead, unless `varying` is established and has a sender name.
        """
        variant = new_variant(varying.campaign, varying.source, targets)
        if varying.is_established and varying.name:
            variant.delivered = varying.delivered
            variant.first_delivered = varying.first_delivered
            variant.last_delivered, variant.is_questioned = varying.last_delivered, True
        self.add(variant)
        return variant

    def _add(self, variant: Variant) -> None:
        if len(self.by_id) >= self._evict_at:
            self._evict()
        campaign = variant.campaign
        self.has_placeholders |= (variant.name or "").startswith(PLACEHOLDER)
        self.by_id[variant.id] = self._by_campaign.setdefault(campaign, {})[variant.id] = variant
        self._by_source.setdefault((campaign, variant.source), SourceVariants()).add(variant)

    def _remove(self, variant: Variant) -> None:
        campaign = variant.campaign
        self.changed.add(campaign)
        self._index(variant, is_established=False)
        self._note_judged(variant, (False, False))
        self._updates.pop(variant.id, None)
        if variant.id in self._wordings.get(campaign, _NO_WORDING).listed:
            del self._wordings[campaign]
        del self.by_id[variant.id], self._by_campaign[campaign][variant.id]
        if not self._by_campaign[campaign]:
            del self._by_campaign[campaign]
            self.signatures.pop(campaign, None)
            self._wordings.pop(campaign, None)
        if not self._by_source[campaign, variant.source].remove(variant):
            del self._by_source[campaign, variant.source]

    def _evict(self) -> None:
        """Drop the oldest and smallest variants from memory, down to the limits that Redis uses.

        Established variants have one limit, and other variants have another. Variants with a ruling
        are never dropped.
        """
        unruled = [one for one in self.by_id.values() if not one.ruled]
        for most, is_established in ((stored.MAX_ESTABLISHED, True), (stored.MAX_OTHERS, False)):
            group = [one for one in unruled if (one.id in self._established) == is_established]
            group.sort(key=_rank, reverse=True)
            for variant in group[most:]:
                self._remove(variant)
        self._evict_at = len(self.by_id) + (_SLACK - 1) * stored.MAX_OTHERS

    def _note_standing(self, variant: Variant) -> None:
        """Update the indexes after a variant's ruling, labels or established status has changed."""
        self.changed.add(variant.campaign)
        if wording := self._wordings.get(variant.campaign):
            if variant.id in wording.listed:
                del self._wordings[variant.campaign]
            else:
                # `wording` is the cached summary of the campaign's variants. If it does not list
                # this variant yet, which is the usual case, add the variant to it. Dropping the
                # summary and rebuilding it would be slow for a campaign with many variants.
                wording.add(variant)
        self._index(variant, variant.is_established)
        self._note_judged(variant, (variant.is_called_ham, variant.is_called_spam))
        if variant.is_kept:
            self.signatures.setdefault(variant.campaign, "")
            self._newly_kept.add(variant.campaign)
            self.hurry(variant)

    def _note_judged(self, variant: Variant, is_ham_and_spam: tuple[bool, bool]) -> None:
        kind = variant.source, bool(variant.targets)
        if not (any(is_ham_and_spam) or kind in self._judged):
            return
        ham, spam = both = self._judged.setdefault(kind, (set(), set()))
        before = max(1, (len(spam) + 1) / (len(ham) + 1))
        for ids, is_so in zip(both, is_ham_and_spam, strict=True):
            (ids.add if is_so else ids.discard)(variant.id)
        if max(1, (len(spam) + 1) / (len(ham) + 1)) != before:
            self.changed.add(variant.source)
        if not any(both):
            del self._judged[kind]

    def _index(self, variant: Variant, is_established: bool) -> None:
        if is_established == (variant.id in self._established):
            return
        self._established ^= {variant.id}
        theirs = self._by_source[variant.campaign, variant.source].established
        if is_established:
            theirs[variant.id] = variant
        else:
            del theirs[variant.id]
        self.changed.update(variant.targets, [variant.source] if variant.name else [])
        by_target = (self.sources_by_target.setdefault(one, Counter()) for one in variant.targets)
        for sources in (self.established_sources, *by_target):
            sources[variant.source] += 1 if is_established else -1
            if not sources[variant.source]:
                del sources[variant.source]
        for target in {one for one in variant.targets if not self.sources_by_target[one]}:
            del self.sources_by_target[target]


def _standing_of(one: Variant) -> tuple[object, ...]:
    """Return the facts about a variant that can change the verdicts of other variants."""
    return one.ruled, one.is_called_ham, one.is_called_spam, one.is_established, one.is_reported_ham


def _what_labels_say(variant: Variant) -> tuple[bool, ...]:
    """Summarise a variant's labels, so that a caller can tell if a new label may affect verdicts.

    The flags say whether it has mostly ham labels, mostly spam labels, any spam label, and enough
    ham labels to be established.
    """
    ham, spam = variant.label_counts()
    return ham > spam, spam > ham, spam > 0, ham >= ESTABLISHED_LABELS


def _rank(variant: Variant) -> float:
    """Return a number that orders variants for eviction. Old and small variants get the lowest."""
    return variant.last_seen + _HOUR_MS * math.log(variant.size or 1)


def _combine(own: Variant, other: Variant) -> None:
    """Merge `other` into the variant `own`, keeping the larger counts and the widest time span."""
    own.size, own.delivered = max(own.size, other.size), max(own.delivered, other.delivered)
    own.first_seen = min(filter(None, (own.first_seen, other.first_seen)), default=0)
    own.first_delivered = min(filter(None, (own.first_delivered, other.first_delivered)), default=0)
    own.last_seen = max(own.last_seen, other.last_seen)
    own.last_delivered = max(own.last_delivered, other.last_delivered)
    own.is_questioned |= other.is_questioned
    own.is_reported_ham |= other.is_reported_ham

"""A worker's copy of the variants: which one a message is in, and what has been seen of each."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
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
# Variants are evicted in bulk, once their number has grown by a fifth of `MAX_OTHERS`.
_SLACK = 1.2
_NO_WORDING = NamedWording([])


class Sighting(Struct, gc=False):
    """The facts about one message that its variant counts."""

    id: str
    customer: str | None
    sender: str | None
    targets: Targets
    sent_at: int
    score: float
    is_blocked: bool  # Also true if only the policy's mode kept the message from being blocked.
    label: tuple[int, Label] | None = None  # The message's key and its label.

    @property
    def source(self) -> Source:
        return source_of(self.customer, self.sender)


class Repeats(NamedTuple):
    """Some messages of one variant, added up."""

    size: int
    blocked: int
    scores: float  # The sum of the messages' scores.
    since: int
    last_seen: int
    sample: str  # The id of one of the messages.


class Variants:
    """All the variants that a worker knows. `take_updates` returns the changes to be written."""

    def __init__(self) -> None:
        self.by_id: dict[str, Variant] = {}
        self.version = 0  # The number of the newest write in Redis that this copy has.
        # The signatures of the campaigns that must not be forgotten.
        self.signatures: dict[str, str] = {}
        self._newly_kept: set[str] = set()
        self._by_source: dict[tuple[str, Source], SourceVariants] = {}
        self._by_campaign: dict[str, dict[str, Variant]] = {}
        self._wordings: dict[str, NamedWording] = {}
        self._established: set[str] = set()
        self._judged: dict[tuple[Source, bool], tuple[set[str], set[str]]] = {}
        self.established_sources = Counter[Source]()
        # For each target, the sources whose established variants have that target.
        self.sources_by_target: dict[str, Counter[Source]] = {}
        self._updates: dict[str, VariantUpdate] = {}
        self._hurried: set[str] = set()
        self._evict_at = 0.0
        # The campaigns, sources and targets whose standing has changed: see `take_changed`.
        self.changed: set[Hashable] = set()
        self.has_placeholders = False  # See `inherited.py`.

    @property
    def has_updates(self) -> bool:
        return bool(self._updates)

    @property
    def waiting_updates(self) -> list[str]:
        """The ids of the variants that have updates to be written."""
        return [*self._updates]

    def wording(self, campaign: str) -> NamedWording:
        if not (found := self._wordings.get(campaign)):
            if campaign not in self._by_campaign:
                return _NO_WORDING
            found = self._wordings[campaign] = NamedWording(self._by_campaign[campaign].values())
        return found

    def judged(self, source: Source, *, has_targets: bool) -> tuple[int, int]:
        """Return how many of a source's variants were called ham, and how many spam.

        `has_targets` selects the variants with targets, or the variants without.
        """
        ham, spam = self._judged.get((source, has_targets), ((), ()))
        return len(ham), len(spam)

    def find(self, campaign: str, source: Source, targets: Targets) -> Variant:
        """Return the variant with this campaign, source and targets.

        If there is none, return a new one without storing it.
        """
        theirs = self._by_source.get((campaign, source))
        return (theirs and theirs.find(targets)) or new_variant(campaign, source, targets)

    def place(self, campaign: str, source: Source, targets: Targets) -> Variant:
        """Return the variant of a message that will be counted, and learn which targets vary."""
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
        """Return a variant with the history of its sender's template from 0.2.0, if it had one."""
        theirs = self._by_source.get((variant.campaign, (None, placeholder_for(sender))))
        domains = tuple([one for one in variant.targets if not is_phone_number(one)])
        if not (placeholder := theirs and theirs.by_targets.get(domains)):
            return variant
        return self._merge(variant, [placeholder]) if keeps else replace(placeholder, id=variant.id)

    def add(self, variant: Variant) -> None:
        """Keep a variant whose counts are filled in already."""
        self._update_of(variant)
        self._note_standing(variant)

    def count(self, variant: Variant, seen: Sighting) -> None:
        """Add a message to its variant."""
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
        """Count messages that reused an earlier message's decision, and so changed no standing."""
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
        """Return the campaigns, sources and targets whose standing changed since the last call.

        The caller drops the cached decisions that depend on them.
        """
        changed, self.changed = self.changed, set()
        return changed

    def label(self, variant: Variant, key: int, label: Label | None) -> None:
        """Set the label of one of a variant's messages. A label of None withdraws it."""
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
        """Have a variant written at once, since a verdict or an alert may depend on it."""
        if variant.id in self._updates:
            self._hurried.add(variant.id)

    def take_hurried(self) -> set[str]:
        hurried, self._hurried = self._hurried, set()
        return hurried

    def take_updates(self, ids: Iterable[str]) -> list[VariantUpdate]:
        """Remove any updates of these variants that wait to be written, and return them."""
        updates = [self._updates.pop(name) for name in ids if name in self._updates]
        for update in updates:
            update.is_established = update.variant.id in self._established
        return updates

    def take_newly_kept(self) -> set[str]:
        """Return the campaigns in which a variant has been ruled or established since last time."""
        found, self._newly_kept = self._newly_kept, set()
        return found

    def campaigns_to_keep(self) -> list[str]:
        """Return the campaigns that have a ruled or established variant, the least needed first."""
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
        """Replace `one_offs` with `varying`, which takes over their history. Ruled ones stay."""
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
        """Give a target that keeps coming back a variant of its own.

        The target may be a popular merchant, which must not be cut off, or it may be a scam's host.
        So the new variant of an established, named sender stays established, but is marked for
        review.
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
        """Keep the established variants and the others within their limits, as Redis does."""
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
            else:  # The usual case, which must be quick however many share the wording.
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
    """Return the facts about a variant's labels that its standing depends on."""
    ham, spam = variant.label_counts()
    return ham > spam, spam > ham, spam > 0, ham >= ESTABLISHED_LABELS


def _rank(variant: Variant) -> float:
    """Return a variant's priority for being kept. Recent and large variants rank highest."""
    return variant.last_seen + _HOUR_MS * math.log(variant.size or 1)


def _combine(own: Variant, other: Variant) -> None:
    """Merge another record of a variant into `own`: the larger counts and the longer time span."""
    own.size, own.delivered = max(own.size, other.size), max(own.delivered, other.delivered)
    own.first_seen = min(filter(None, (own.first_seen, other.first_seen)), default=0)
    own.first_delivered = min(filter(None, (own.first_delivered, other.first_delivered)), default=0)
    own.last_seen = max(own.last_seen, other.last_seen)
    own.last_delivered = max(own.last_delivered, other.last_delivered)
    own.is_questioned |= other.is_questioned
    own.is_reported_ham |= other.is_reported_ham

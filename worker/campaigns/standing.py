"""Look up each message's variant for its verdict, and add messages and labels to variants."""

import math
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from smsfilter.store.learning.lessons import Lesson, Report, Step
from smsfilter.store.messages.entries import Decision, as_graded
from smsfilter.store.messages.message import Label
from smsfilter.store.variants.targets import (
    ANY_DOMAIN,
    Targets,
    is_phone_number,
    needs_source,
    pattern_of,
)
from smsfilter.store.variants.variant import (
    ESTABLISHED_MESSAGES,
    ESTABLISHED_MS,
    Variant,
    source_of,
)
from smsfilter.worker.campaigns.grouping import SINGLES
from smsfilter.worker.campaigns.imitation import NamedWording, imitated, is_named_after
from smsfilter.worker.campaigns.suspicion import (
    BURST_MESSAGES,
    BURST_MS,
    FEWEST_KNOWN_TARGETS,
    odds_against,
    unknown_targets,
)
from smsfilter.worker.campaigns.variants import Sighting, Variants


class Standing(Struct, gc=False):
    """What `decide` needs to know of a message besides its score and the rules."""

    variant: Variant | None = None
    ruling: Label | None = None
    is_established: bool = False
    # Whether a spam ruling on another variant also applies to this message.
    is_reached: bool = False
    imitates: Variant | None = None
    # Whether the message has a new target in a trusted wording, which nobody has reviewed yet.
    has_new_target: bool = False
    # Whether the new target is a domain named after the message's source.
    is_own_name: bool = False
    # Whether the message's named source is established, and the message has no unknown link or new
    # target.
    is_known_source: bool = False
    odds: float = 1  # The factor by which the source and targets raise the message's odds of spam.
    # Whether another text of the same variant could have `odds` above 1.
    may_have_odds: bool = False
    # Whether the operator has called more of the source's variants spam than ham.
    is_from_spammer: bool = False


class Standings:
    """Gives each message its `Standing`, and updates the variants in the order of the stream."""

    def __init__(self) -> None:
        self.variants = Variants()
        # The newest messages that are in no campaign, by id. Any of them may become a campaign's
        # first message.
        self._singles: OrderedDict[str, Sighting] = OrderedDict()
        # For each campaign, the newest variant that urgently needs review.
        self.urgent: dict[str, Variant] = {}

    def of(self, message: Step, *, will_count: bool) -> Standing:
        """Return a message's standing. Pass `will_count` only if `count` will be called next."""
        variants, source = self.variants, source_of(message.customer, message.sender)
        variant = None
        if campaign := message.campaign:
            if will_count and (first := self._singles.pop(message.founded_with or "", None)):
                variants.count(variants.place(campaign, first.source, first.targets), first)
            find = variants.place if will_count else variants.find
            variant = find(campaign, source, message.targets)
            if variants.has_placeholders and message.sender:
                variant = variants.inherit(variant, message.sender, keeps=will_count)
            if variant.ruled:
                return Standing(variant, variant.ruled)
            if variant.is_established:
                return Standing(
                    variant,
                    is_established=True,
                    has_new_target=variant.awaits_answer,
                    is_own_name=variant.is_own_name,
                )
        standing = Standing(variant)
        if variant:
            self._compare(message, variant, standing, will_count)
        if variants.sources_by_target or variants.established_sources:
            self._look_up_source(message, standing)
        return standing

    @property
    def suspects_targets(self) -> bool:
        """Whether enough targets are known for an unknown one to count against a message."""
        return len(self.variants.sources_by_target) >= FEWEST_KNOWN_TARGETS

    def lasts(
        self, message: Step, standing: Standing, *, is_blocked: bool
    ) -> tuple[float, float] | None:
        """Return the span of `sent_at` in which more such messages would have the same standing.

        Those messages would not change any standing, so they can be counted later and in bulk.
        Return None if the very next message might change a standing.
        """
        if not (variant := standing.variant):
            return -math.inf, math.inf
        is_watched = (
            standing.has_new_target or standing.imitates or variant.targets != message.targets
        )
        if is_watched or variant.size < BURST_MESSAGES:
            return None
        since, until, grown_at = variant.first_seen, math.inf, variant.first_seen + BURST_MS
        if not (standing.ruling or standing.is_established):
            since, until = (
                (since, grown_at) if (message.sent_at or 0) < grown_at else (grown_at, until)
            )
        if is_blocked or variant.has_long_run:
            return since, until
        if variant.delivered < ESTABLISHED_MESSAGES:
            return None
        return max(since, variant.first_delivered), min(
            until, variant.first_delivered + ESTABLISHED_MS
        )

    def rests_on(self, message: Step) -> tuple[Hashable, ...]:
        """Return the keys in `Variants.changed` that a message's standing depends on."""
        return message.campaign, source_of(message.customer, message.sender), *message.targets

    def add_single(self, single: Sighting) -> None:
        """Remember a message that is in no campaign."""
        self._singles[single.id] = single
        if len(self._singles) > SINGLES:
            self._singles.popitem(last=False)

    def count(self, message: Step, standing: Standing, decision: Decision, score: float) -> None:
        """Add a message that has been decided to its variant."""
        variant, is_blocked = (
            standing.variant,
            as_graded(decision.verdict, decision.reason) == "spam",
        )
        assert variant
        seen = Sighting(
            message.id,
            message.customer,
            message.sender,
            message.targets,
            message.sent_at or 0,
            score,
            is_blocked,
        )
        variant.is_questioned |= standing.has_new_target and not variant.size
        variant.is_own_name = standing.is_own_name
        variant.reason = decision.shadowed or decision.reason
        variant.imitates, variant.odds = decision.imitates, decision.odds
        self.variants.count(variant, seen)
        if standing.has_new_target and self.is_urgent(variant):
            self.urgent[variant.campaign] = variant
            self.variants.hurry(variant)

    def label(self, lesson: Lesson) -> Variant | None:
        """Add a label to its message's variant, and return that variant."""
        label: Any = lesson.label if lesson.label in ("spam", "ham") else None
        if single := self._singles.get(lesson.id):
            single.label = label and (lesson.key, label)
            if lesson.label == "forget":
                del self._singles[lesson.id]
        elif not label:  # The lesson may have no text left to find its variant by.
            self.variants.withdraw_label(lesson.campaign or "", lesson.key)
        elif variant := self.variant_of(lesson):
            self.variants.label(variant, lesson.key, label)
            return variant
        return None

    def variant_of(self, step: Step) -> Variant | None:
        source = source_of(step.customer, step.sender)
        return self.variants.find(step.campaign, source, step.targets) if step.campaign else None

    def is_real_template(self, report: Report) -> bool:
        """Return whether a reported text has an established wording and no new target."""
        if not (variant := self.variant_of(report)) or variant.ruled == "spam":
            return False
        wording = self.variants.wording(variant.campaign)
        return bool(wording.established) and not self._new_targets(variant, wording)

    def is_urgent(self, variant: Variant) -> bool:
        return self.variants.wording(variant.campaign).is_urgent(variant)

    def _compare(self, message: Step, variant: Variant, into: Standing, will_count: bool) -> None:
        """Compare a variant that is not established with the others of its campaign.

        This records in `into` whether a spam ruling reaches the variant, whether it has a new
        target, and which variant it imitates.
        """
        wording = self.variants.wording(variant.campaign)
        into.is_reached = bool(wording.ruled_spam) and wording.is_reached(variant)
        if not (variant.targets and (wording.established or wording.vouched)):
            return
        new = self._new_targets(variant, wording)
        if will_count:
            variant.familiar = tuple(
                [one for one in variant.targets if not (one in new or one in wording.targets)]
            )
        if not new or variant.is_called_ham:
            return
        into.imitates = imitated(message, variant, wording)
        # Until some variant is established, only the targets of variants called ham are trusted.
        into.has_new_target = bool(wording.established) or any(
            not any(_has_target(other, variant, target) for other in wording.vouched)
            for target in new
        )
        into.is_own_name = (
            bool(wording.established and not into.imitates)
            and variant.source not in wording.owners
            and all(is_named_after(target, variant.source) for target in new)
        )

    def _new_targets(self, variant: Variant, wording: NamedWording) -> Targets:
        """Return the targets that no owner of the wording has in any established variant."""
        new = []
        for target in variant.targets:
            users = self.variants.sources_by_target.get(target, {}).keys()
            owners = wording.owners & {variant.source} if needs_source(target) else wording.owners
            # `ANY_DOMAIN` is always new: an owner with varying domains in another template does not
            # own every domain.
            if target == ANY_DOMAIN or users.isdisjoint(owners):
                new.append(target)
        if any(map(is_phone_number, new)) and _has_only_references(variant, wording):
            return tuple([target for target in new if not is_phone_number(target)])
        return tuple(new)

    def _look_up_source(self, message: Step, into: Standing) -> None:
        """Record in `into` how suspect a message's targets are, and whether its source is known."""
        variants, source = self.variants, source_of(message.customer, message.sender)
        unknown = unknown_targets(message, source, variants) if message.targets else []
        ham, spam = variants.judged(source, has_targets=bool(message.targets))
        if unknown or (into.variant and spam > ham):
            into.may_have_odds, history = True, (spam + 1) / (ham + 1)
            into.odds = odds_against(message, unknown, into.variant, history, variants)
        # A source with neither a customer nor a sender name could be anyone, so it is no spammer.
        into.is_from_spammer = spam > ham and any(source)
        if source[1] and source in variants.established_sources:
            is_called_spam = into.variant and into.variant.label_counts()[1]
            has_link = not all(map(is_phone_number, unknown))
            into.is_known_source = not (has_link or into.has_new_target or is_called_spam)


def _has_target(other: Variant, variant: Variant, target: str) -> bool:
    is_comparable = other.source == variant.source or not needs_source(target)
    return other is not variant and is_comparable and target in other.targets


def _has_only_references(variant: Variant, wording: NamedWording) -> bool:
    """Return whether a variant's numbers fit an established one that has a varying reference."""
    numbers = [*filter(is_phone_number, variant.targets)]
    return any(pattern_of(numbers, theirs) == theirs for theirs in wording.references)

"""Work out what the known variants say about each message, for use in the message's verdict.

For example, the message's variant may be established, or may imitate another variant. This module
also adds messages and labels to their variants.
"""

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
    """Holds the facts about a message's variant, source and targets that affect its verdict.

    `decide` combines these facts with the message's score and the rules.
    """

    variant: Variant | None = None
    ruling: Label | None = None
    is_established: bool = False
    # `is_reached` is True if a spam ruling on another variant of the campaign also blocks this
    # message.
    is_reached: bool = False
    imitates: Variant | None = None
    # `has_new_target` is True if the message copies a trusted wording, but leads to a link or
    # number that is new for that wording and that nobody has approved. A wording is trusted if one
    # of its variants is established or marked as ham.
    has_new_target: bool = False
    # `is_own_name` is True if each of the message's new targets is a domain named after the
    # message's own sender or customer.
    is_own_name: bool = False
    # `is_known_source` is True if the message comes from a known business, so that a high score
    # alone does not block it. Its source must have a sender name, and an established variant in
    # some campaign. The flag is False if the message has an unknown link or a new target, or if its
    # own variant has a spam label.
    is_known_source: bool = False
    # `odds` is the factor by which the message's source and targets multiply its odds of being
    # spam.
    odds: float = 1
    # `may_have_odds` is True if the message's source or targets are suspicious enough that they
    # could raise its odds of spam. It can be True while `odds` is 1, because `odds` also depends on
    # the text, and so can differ between the messages of one variant.
    may_have_odds: bool = False
    # `is_from_spammer` is True if the operator has marked more variants of the message's source as
    # spam than as ham.
    is_from_spammer: bool = False


class Standings:
    """Looks up what the known variants say about each message, and returns that as a `Standing`.

    It also adds messages and labels to their variants, in the order of the input stream.
    """

    def __init__(self) -> None:
        self.variants = Variants()
        # `_singles` holds the newest messages that are in no campaign, by id. If a near-copy later
        # starts a campaign, the earlier message is taken from here and counted in its variant.
        self._singles: OrderedDict[str, Sighting] = OrderedDict()
        # `urgent` maps a campaign's id to its latest variant with a new target that needs urgent
        # review.
        self.urgent: dict[str, Variant] = {}

    def of(self, message: Step, *, will_count: bool) -> Standing:
        """Look up a message's variant, and return the facts about it that affect the verdict.

        With `will_count=True` the lookup may also create or merge variants, so the caller must then
        pass the message to `count`.
        """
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
        """Whether an unknown link or number may raise a message's odds of spam.

        That is so once the established variants have `FEWEST_KNOWN_TARGETS` different targets.
        """
        return len(self.variants.sources_by_target) >= FEWEST_KNOWN_TARGETS

    def lasts(
        self, message: Step, standing: Standing, *, is_blocked: bool
    ) -> tuple[float, float] | None:
        """Return the range of `sent_at` times in which similar messages may reuse a decision.

        The decision is the one just made for `message`. Messages that reuse it are counted in their
        variant only later, in bulk. So the range must end before a message could change how the
        variant is treated, for example by making it established. Return None if the decision must
        not be reused, because the very next message could cause such a change.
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
        """Return the campaign, source and targets on which a message's cached decision depends.

        The decision must be dropped when any of them appears in `Variants.changed`.
        """
        return message.campaign, source_of(message.customer, message.sender), *message.targets

    def add_single(self, single: Sighting) -> None:
        """Remember a message with no campaign, in case a near-copy later starts a campaign."""
        self._singles[single.id] = single
        if len(self._singles) > SINGLES:
            self._singles.popitem(last=False)

    def count(self, message: Step, standing: Standing, decision: Decision, score: float) -> None:
        """Count a message in its variant, once the message has its verdict."""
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
        """Record a lesson's label on its message's variant, and return that variant.

        Return None if the message is in no campaign, or if the lesson only withdraws a label.
        """
        label: Any = lesson.label if lesson.label in ("spam", "ham") else None
        if single := self._singles.get(lesson.id):
            single.label = label and (lesson.key, label)
            if lesson.label == "forget":
                del self._singles[lesson.id]
        elif not label:
            # The text of a lesson that withdraws a label may have been erased, and without the text
            # the message's variant cannot be found. So remove this message's label from whichever
            # variant of the campaign has it.
            self.variants.withdraw_label(lesson.campaign or "", lesson.key)
        elif variant := self.variant_of(lesson):
            self.variants.label(variant, lesson.key, label)
            return variant
        return None

    def variant_of(self, step: Step) -> Variant | None:
        source = source_of(step.customer, step.sender)
        return self.variants.find(step.campaign, source, step.targets) if step.campaign else None

    def is_real_template(self, report: Report) -> bool:
        """Return whether a text that a subscriber reported looks like a known legitimate template.

        That is so if the text's campaign has an established variant, the text has no new target,
        and the text's own variant is not ruled spam.
        """
        if not (variant := self.variant_of(report)) or variant.ruled == "spam":
            return False
        wording = self.variants.wording(variant.campaign)
        return bool(wording.established) and not self._new_targets(variant, wording)

    def is_urgent(self, variant: Variant) -> bool:
        return self.variants.wording(variant.campaign).is_urgent(variant)

    def _compare(self, message: Step, variant: Variant, into: Standing, will_count: bool) -> None:
        """Compare a variant that is not established with the other variants of its campaign.

        Record in `into` whether a spam ruling on another variant blocks this variant, whether this
        variant has a new target, and which variant it imitates.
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
        # If the campaign has no established variant yet, a target counts as new unless another
        # variant that was marked as ham has the same target.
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
        """Return the variant's new targets: those that no owner of the wording is known to use.

        An owner is the source of one of the campaign's established variants. An owner is known to
        use the targets of all its established variants, in any campaign.
        """
        new = []
        for target in variant.targets:
            users = self.variants.sources_by_target.get(target, {}).keys()
            owners = wording.owners & {variant.source} if needs_source(target) else wording.owners
            # The target "(any domain)" stands for a link that differs in every message, as in a
            # bank's card alerts, which each name another shop. Trusting those alerts must not
            # excuse ever-changing links in the bank's other templates. So "(any domain)" counts as
            # a new target in each wording, until it is approved for that wording.
            if target == ANY_DOMAIN or users.isdisjoint(owners):
                new.append(target)
        if any(map(is_phone_number, new)) and _has_only_references(variant, wording):
            return tuple([target for target in new if not is_phone_number(target)])
        return tuple(new)

    def _look_up_source(self, message: Step, into: Standing) -> None:
        """Record in `into` what is known about a message's source and targets from all campaigns.

        That includes how much they raise the message's odds of spam, and whether the source has an
        established variant.
        """
        variants, source = self.variants, source_of(message.customer, message.sender)
        unknown = unknown_targets(message, source, variants) if message.targets else []
        ham, spam = variants.judged(source, has_targets=bool(message.targets))
        if unknown or (into.variant and spam > ham):
            into.may_have_odds, history = True, (spam + 1) / (ham + 1)
            into.odds = odds_against(message, unknown, into.variant, history, variants)
        # A source with neither a customer nor a sender name is never marked as a spammer, because
        # its messages could come from anyone.
        into.is_from_spammer = spam > ham and any(source)
        if source[1] and source in variants.established_sources:
            is_called_spam = into.variant and into.variant.label_counts()[1]
            has_link = not all(map(is_phone_number, unknown))
            into.is_known_source = not (has_link or into.has_new_target or is_called_spam)


def _has_target(other: Variant, variant: Variant, target: str) -> bool:
    is_comparable = other.source == variant.source or not needs_source(target)
    return other is not variant and is_comparable and target in other.targets


def _has_only_references(variant: Variant, wording: NamedWording) -> bool:
    """Return whether a variant's unknown phone numbers are really just reference numbers.

    Some templates have a reference number that looks like a phone number and differs in every
    message. The variant's numbers must fit such a template that is established in its campaign. For
    example, if the template has a fixed helpline and one changing number, the variant must have the
    same helpline and exactly one other number.
    """
    numbers = [*filter(is_phone_number, variant.targets)]
    return any(pattern_of(numbers, theirs) == theirs for theirs in wording.references)

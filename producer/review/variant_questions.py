"""Rank the variants that review may ask about, by the verdicts that an answer could put right."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from smsfilter.store.learning.questions import VARIANTS_TO_RANK
from smsfilter.store.messages.entries import CAMPAIGN, ESTABLISHED, IMITATION
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import (
    RECENT_MS,
    read_campaigns,
    suspicious_ids,
    traffic_now_ms,
)
from smsfilter.store.variants.stored import doubtful_variants, read_variants, variants_of
from smsfilter.store.variants.targets import raised
from smsfilter.store.variants.variant import Variant
from smsfilter.store.variants.wording import Wording

# About how likely a variant's verdicts are to be wrong, by what is known of it.
_LEAST_DOUBT = 0.02  # Even the lowest score may be wrong.
_BLOCKED_HAM = 3  # A blocked message that is ham is as bad as this many missed spam.
_TO_LEARN = 0.7  # The weight of what the model can learn from a blocked message that it scores low.
_IF_IMITATION, _IF_REACHED, _IF_NEW_TARGET = 0.01, 0.5, 0.25
# The stake, in messages, added for a new target so that even a tiny variant is asked about.
_NEW_TARGET_STAKE = 0.5
# The messages added to the forecast of an established variant whose campaign has rulings. If that
# variant is a scam, it shields the campaign from the rulings on its other variants.
_OTHERS_TO_COME = 200
# A variant that a ruling on another one blocks is asked about once it has lasted for so long.
_LASTING_MS = 3 * RECENT_MS // 2
_LONGEST_HOURS = 12
_MOST_SUSPICIOUS = 50
# A question matters if its answer may correct at least `WORTH_ASKING` verdicts and it covers more
# than `_FEW_MESSAGES` messages, since fewer predict too little. A new target can matter at any
# size.
WORTH_ASKING, _FEW_MESSAGES = 5, 3


class VariantQuestion(NamedTuple):
    """A variant to ask about."""

    variant: Variant
    stake: float  # The expected number of wrong verdicts among the messages that an answer reaches.
    score: float
    is_urgent: bool
    traffic: float = 0  # The messages of the next hour that an answer would reach.
    matters: bool = False  # It is worth a person's time.
    imitated: Variant | None = None


def variant_questions(store: Store, fresh_scores: Mapping[str, float]) -> list[VariantQuestion]:
    """Return the questions, the urgent ones first and then by their stakes.

    Variants that one `spam` answer would settle make one question: a whole campaign's if none of
    its variants is established, and otherwise a source's.
    """
    now, suspicious = traffic_now_ms(store), suspicious_ids(store)[:_MOST_SUSPICIOUS]
    found = {one.id: one for one in doubtful_variants(store, VARIANTS_TO_RANK)}
    pressing: set[str] = set()
    for campaign in suspicious:
        variants = variants_of(store, campaign)
        wording = Wording(variants)
        found |= {one.id: one for one in variants if not wording.is_reached(one)}
        pressing |= {one.id for one in variants if wording.is_urgent(one)}
    campaigns = read_campaigns(store, [*{one.campaign for one in found.values()}])
    urgent = {one.id for one in campaigns if one.suspicious}
    with_rulings = {one.id for one in campaigns if one.has_rulings}

    groups: dict[object, list[VariantQuestion]] = {}
    for one in (one for one in found.values() if one.example_id and not one.ruled):
        if one.reason == CAMPAIGN and one.last_seen - one.first_seen < _LASTING_MS:
            continue
        score = fresh_scores.get(one.example_id or "", one.score)
        is_in_doubt = one.is_established and one.campaign in with_rulings
        to_come = _to_come(one, now) + _OTHERS_TO_COME * is_in_doubt
        question = VariantQuestion(one, _doubt(one, score) * to_come, score, False)
        is_alone = one.is_established or one.reason == CAMPAIGN
        key = one.id if is_alone else (one.campaign, one.has_new_target and one.source)
        groups.setdefault(key, []).append(question)

    imitated = read_variants(store, [*{one.imitates for one in found.values() if one.imitates}])
    by_id = {one.id: one for one in imitated}
    questions = [_as_one(group, pressing, by_id, now) for group in groups.values()]
    marked = sorted(_marked(questions, urgent, pressing), key=lambda question: -question.stake)
    return sorted(marked, key=lambda question: not question.is_urgent)


def _as_one(
    group: list[VariantQuestion], pressing: set[str], imitated: Mapping[str, Variant], now: int
) -> VariantQuestion:
    """Return the one question that stands for a group, with the whole group's stake."""
    best = max(group, key=lambda question: (question.variant.id in pressing, question.stake))
    variant, variants = best.variant, [question.variant for question in group]
    stake, size = sum(question.stake for question in group), sum(one.size for one in variants)
    is_new_target = _is_open(variant) and not variant.is_own_name
    return best._replace(
        stake=stake + _NEW_TARGET_STAKE * _is_open(variant) / (1 + 9 * variant.is_own_name),
        traffic=sum(one.at_stake * _share_left(one, now) for one in variants),
        matters=is_new_target or (stake >= WORTH_ASKING and size > _FEW_MESSAGES),
        imitated=imitated.get(variant.imitates or ""),
    )


def why_asked(question: VariantQuestion) -> str:
    """Say why review asks about a variant."""
    one = question.variant
    what = f"{one.size:,} message{'s' * (one.size > 1)} {one.describe()}."
    if question.imitated:
        return f"An imitation of the template {question.imitated.describe()}: {what}"
    if one.reason == CAMPAIGN:
        return f"Reached by a spam ruling on another variant, and still running: {what}"
    if _is_open(one):
        return f"A trusted wording with a new target: {what}"
    if question.is_urgent:
        return f"A new, fast-growing campaign: {what}"
    is_held = one.reason == ESTABLISHED
    return f"A campaign of {what}" + " Its score would block it, but it is established." * is_held


def _marked(
    questions: list[VariantQuestion], suspicious: set[str], pressing: set[str]
) -> Iterator[VariantQuestion]:
    """Mark as urgent a suspicious campaign's `pressing` variants, or else its busiest one.

    A flood of imitations is blocked already, so it only moves up.
    """
    with_new_targets = {one.variant.campaign for one in questions if one.variant.id in pressing}
    by_volume = sorted(questions, key=lambda question: question.variant.recent)
    busiest = {question.variant.campaign: question for question in by_volume}
    for question in questions:
        variant = question.variant
        is_flood = (
            busiest[variant.campaign] is question and variant.campaign not in with_new_targets
        )
        if variant.campaign not in suspicious or not (is_flood or variant.id in pressing):
            yield question
        elif variant.imitates and not _is_open(variant):
            yield question._replace(stake=question.stake + _NEW_TARGET_STAKE)
        else:
            yield question._replace(is_urgent=True)


def _is_open(variant: Variant) -> bool:
    """Return whether a variant has an unanswered new target, and is not blocked as a copy."""
    is_blocked_copy = variant.reason in (IMITATION, CAMPAIGN) and variant.blocked > 0
    return variant.awaits_answer and not is_blocked_copy


def _doubt(variant: Variant, score: float) -> float:
    if variant.is_established:
        return score**4 + _LEAST_DOUBT / 10
    if variant.imitates:
        return _IF_IMITATION
    if variant.reason == CAMPAIGN:
        return _IF_REACHED * (1 - score)
    if_delivered = min(1, (score**2 + _LEAST_DOUBT) * (1 if variant.name else 2))
    if _is_open(variant) and not variant.is_own_name:
        if_delivered = max(if_delivered, _IF_NEW_TARGET)
    if_blocked = _BLOCKED_HAM * (1 - raised(score, variant.odds)) + _TO_LEARN * (1.03 - score)
    return (1 - variant.blocked) * if_delivered + variant.blocked * if_blocked


def _to_come(variant: Variant, now: int) -> float:
    """Estimate a variant's future messages, assuming that it lasts as long again as it has."""
    hours = min(_LONGEST_HOURS, _age_ms(variant) / RECENT_MS)
    return variant.at_stake * hours * _share_left(variant, now)


def _share_left(variant: Variant, now: int) -> float:
    """Return the share of its traffic to expect of a variant that has been quiet for a while."""
    return math.exp(min(0, variant.last_seen - now) / (_age_ms(variant) / 2))


def _age_ms(variant: Variant) -> float:
    return max(RECENT_MS / 2, variant.last_seen - variant.first_seen)

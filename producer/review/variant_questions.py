"""Rank the variants that review may ask about, by how many wrong verdicts an answer may prevent."""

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

# The next constants are used to estimate how likely a variant's verdicts are to be wrong.
# `_LEAST_DOUBT` is added to the estimated chance that a delivered message is spam, because even a
# message with the lowest score may be spam.
_LEAST_DOUBT = 0.02
# Blocking one ham message is counted as being as bad as missing `_BLOCKED_HAM` spam messages.
_BLOCKED_HAM = 3
# If a variant is blocked although its score is low, the model can learn much from its label, so
# review ranks the variant higher. `_TO_LEARN` is the weight of that bonus.
_TO_LEARN = 0.7
_IF_IMITATION, _IF_REACHED, _IF_NEW_TARGET = 0.01, 0.5, 0.25
# Review ranks questions by how many wrong verdicts their answers may prevent. For a variant with a
# new target, `_NEW_TARGET_STAKE` is added to that number, so that review asks about the variant
# even if it has very few messages.
_NEW_TARGET_STAKE = 0.5
# Review asks sooner about the established variants of a campaign that has rulings. Each is ranked
# as if `_OTHERS_TO_COME` more messages were expected from it. The reason is that a `spam` ruling
# blocks a whole campaign only if none of its variants is established. So one scam that has wrongly
# become established keeps the rest of its campaign from being blocked.
_OTHERS_TO_COME = 200
# A `spam` ruling on one variant can also block other variants of its campaign. Review asks about
# such a blocked variant only once it has been sending for at least `_LASTING_MS` ms.
_LASTING_MS = 3 * RECENT_MS // 2
_LONGEST_HOURS = 12
_MOST_SUSPICIOUS = 50
# A review question is worth a person's time if its answer is expected to correct at least
# `WORTH_ASKING` verdicts. That forecast is trusted only if the question's variants have had more
# than `_FEW_MESSAGES` messages. A question about a new target can be worth asking regardless.
WORTH_ASKING, _FEW_MESSAGES = 5, 3


class VariantQuestion(NamedTuple):
    """A variant that review may ask a person to rule on, with the figures that rank it."""

    variant: Variant
    # `stake` is how many wrong verdicts the answer to this review question is expected to prevent.
    # Questions are ranked by it.
    stake: float
    score: float
    is_urgent: bool
    # `traffic` estimates how many messages in the next hour would get their verdict from the answer
    # to this review question.
    traffic: float = 0
    # `matters` is True if the question is worth a person's time. Review says "Done" only when no
    # such question is left.
    matters: bool = False
    imitated: Variant | None = None


def variant_questions(store: Store, fresh_scores: Mapping[str, float]) -> list[VariantQuestion]:
    """Return review's questions about variants, the most important first.

    Urgent questions come first, and then those whose answers would prevent the most wrong verdicts.

    One `spam` ruling can block several variants, so a campaign's variants are grouped, and each
    group gets one question:

    - A variant that is established, or is already blocked by a ruling, is a group by itself.
    - Variants with a new target are grouped by their source.
    - All the campaign's other variants form one group.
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
    """Merge the questions about a group of variants into one question.

    The merged question asks about the group's most important variant. Its expected wrong verdicts
    (`stake`) and its traffic are the sums over the whole group.
    """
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
    """Return a sentence that tells the person in review why this variant is being asked about."""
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
    """Yield the review questions, marking the main ones of each suspicious campaign as urgent.

    `pressing` has the ids of the variants with a new target that a person should check at once. The
    questions about those variants are the main ones. If a suspicious campaign has no such variant,
    its main question is the one about its busiest variant.

    A main question about an imitation that is already blocked is not urgent. It is only ranked a
    little higher.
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
    """Return whether a variant has a new target that still needs a person's answer.

    No answer is needed if the variant is already blocked as an imitation, or by a ruling on another
    variant.
    """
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
    """Estimate how many more messages a variant will have.

    The estimate assumes that the variant will continue for as long as it has existed so far, up to
    `_LONGEST_HOURS` hours.
    """
    hours = min(_LONGEST_HOURS, _age_ms(variant) / RECENT_MS)
    return variant.at_stake * hours * _share_left(variant, now)


def _share_left(variant: Variant, now: int) -> float:
    """Estimate how much of a variant's recent message rate will continue, from 0 to 1.

    The result is 1 for a variant that has just sent a message, and falls exponentially for as long
    as the variant stays silent.
    """
    return math.exp(min(0, variant.last_seen - now) / (_age_ms(variant) / 2))


def _age_ms(variant: Variant) -> float:
    return max(RECENT_MS / 2, variant.last_seen - variant.first_seen)

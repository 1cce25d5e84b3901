"""Turn a score into a verdict. Live traffic, `check`, `evaluate` and `/v1/explain` all use this."""

from typing import Literal

from smsfilter.store.learning.lessons import Step
from smsfilter.store.messages import entries as reasons
from smsfilter.store.messages.entries import BINARY_TEXT, Decision, VerdictName
from smsfilter.store.policy.terms import Policy, Terms
from smsfilter.store.variants.targets import raised
from smsfilter.worker.campaigns.standing import Standing
from smsfilter.worker.policy.budget import Budget, Budgets

# `Holdable` says whether the hold on unfamiliar traffic may apply to a message. It is "score" if
# the message was judged on its high score alone, "suspect" if its source or targets raised its odds
# of spam, and None if the hold does not apply.
Holdable = Literal["score", "suspect"] | None


def decide(
    message: Step,
    score: float | None,
    policy: Policy,
    standing: Standing,
    budgets: Budgets,
    *,
    is_held: bool = False,
) -> tuple[Decision, Holdable]:
    """Decide a message's verdict by the table in `docs/contract.md`, where the first match wins.

    Return the decision and a `Holdable`. If the `Holdable` is not None, the caller must check
    whether the message is held as unfamiliar, and if so call again with `is_held=True`. `score` is
    None during warm-up. This function has no side effects.
    """
    terms = policy.terms_for(message.customer) if message.customer else policy.terms
    verdict: VerdictName
    reason: str | None
    rule = shadowed = holdable = None
    if policy.matches and (match := policy.matches.get(message.id)):
        verdict, reason, rule = match.verdict, match.reason, match.rule
    elif standing.ruling or standing.is_reached:
        verdict, reason = standing.ruling or "spam", reasons.CAMPAIGN
    elif standing.imitates and terms.imitations == "block":
        verdict, reason = "spam", reasons.IMITATION
    elif message.text == BINARY_TEXT:
        verdict, reason = "unsure", reasons.BINARY
    elif score is None:
        verdict, reason = "unsure", reasons.WARM_UP
    elif is_held and terms.holds == "on":
        verdict, reason = "unsure", reasons.UNFAMILIAR
    else:
        verdict, reason, holdable = _by_score(score, terms, standing, budgets)
        if standing.has_new_target and verdict != "spam":
            verdict = "unsure"
            reason = reasons.IMITATION if standing.imitates else reasons.NEW_TARGET
    if verdict == "spam" and terms.mode != "block" and not _mode_blocks(terms, reason):
        verdict, reason, shadowed = "unsure", reasons.SHADOW, reason

    odds = standing.odds if standing.odds == 1 else round(standing.odds, 2)
    if not (variant := standing.variant):
        return Decision(verdict, reason, rule, None, shadowed, None, None, False, odds), holdable
    imitates = standing.imitates.id if standing.imitates else None
    of_variant = variant.id, imitates, standing.is_reached and not rule, odds
    return Decision(verdict, reason, rule, message.campaign, shadowed, *of_variant), holdable


def by_thresholds(score: float, terms: Terms, budget: Budget) -> VerdictName:
    # The budget for blocked ham can only raise the spam threshold. So the raised threshold is
    # computed only for the few scores that reach the policy's own threshold.
    if score >= terms.spam_threshold and score >= budget.threshold(terms):
        return "spam"
    return "unsure" if score >= terms.unsure_threshold else "ham"


def _mode_blocks(terms: Terms, reason: str | None) -> bool:
    """Return whether a `spam` verdict with this reason still blocks in `shadow` or `rules` mode."""
    return terms.mode == "rules" and reason in (reasons.RULE, reasons.CAMPAIGN)


def _by_score(
    score: float, terms: Terms, standing: Standing, budgets: Budgets
) -> tuple[VerdictName, str | None, Holdable]:
    """Return the verdict that a score gets, its reason, and whether the hold may apply to it.

    A suspicious source or target raises the score before it is compared with the thresholds. If the
    model's own score would block the message, the verdict is still only `unsure` when the variant
    is established or the source is trusted (see `is_known_source` and `is_own_name` in `Standing`).
    """
    holds = terms.holds == "on"
    odds = standing.odds if holds else 1
    if odds > 1 and raised(score, odds) >= budgets.raised_threshold(terms):
        reason = reasons.SUSPECT if score < budgets.threshold(terms) else None
        return "spam", reason, None if standing.is_from_spammer else "suspect"
    if score < terms.spam_threshold:
        return by_thresholds(score, terms, budgets.plain), None, None
    if holds and (standing.is_established or standing.is_known_source or standing.is_own_name):
        return "unsure", reasons.ESTABLISHED if score >= budgets.threshold(terms) else None, None
    return by_thresholds(score, terms, budgets.plain), None, "score"

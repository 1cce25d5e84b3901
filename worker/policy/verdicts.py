"""From a score to a verdict. The stream, `check`, `evaluate` and `/v1/explain` all decide here."""

from typing import Protocol

from smsfilter.store import entries as reasons
from smsfilter.store.entries import BINARY_TEXT, Verdict, VerdictName
from smsfilter.store.lessons import Scored
from smsfilter.store.policy.terms import Policy, Terms
from smsfilter.store.variants.targets import raised
from smsfilter.worker.campaigns.standing import Standing
from smsfilter.worker.model.model import Assessment


class Doubts(Protocol):
    """What can speak against blocking a message on its score."""

    def threshold(self, terms: Terms) -> float:
        """Return the spam threshold in force."""

    def raised_threshold(self, terms: Terms) -> float:
        """Return the threshold in force for a score that its odds have raised."""

    def is_unfamiliar(
        self, message: Scored, assessment: Assessment, terms: Terms, *, is_suspect: bool = False
    ) -> bool:
        """Return whether the hold keeps this message from being blocked."""


def decide(
    message: Scored, assessment: Assessment, policy: Policy, standing: Standing, doubts: Doubts
) -> Verdict:
    """Give a message its verdict, by the contract's table. The first line that applies wins."""
    terms = policy.terms_for(message.customer) if message.customer else policy.terms
    is_binary = message.text == BINARY_TEXT
    verdict: VerdictName
    reason: str | None
    rule = shadowed = None
    if policy.matches and (match := policy.matches.get(message.id)):
        verdict, reason, rule = match.verdict, match.reason, match.rule
    elif standing.ruling or standing.is_reached:
        verdict, reason = standing.ruling or "spam", reasons.CAMPAIGN
    elif standing.imitates and terms.imitations == "block":
        verdict, reason = "spam", reasons.IMITATION
    elif is_binary or not assessment.ready:
        verdict, reason = "unsure", reasons.BINARY if is_binary else reasons.WARM_UP
    else:
        verdict, reason = _by_score(message, assessment, terms, standing, doubts)
        if standing.has_new_target and verdict != "spam" and reason != reasons.UNFAMILIAR:
            verdict = "unsure"
            reason = reasons.IMITATION if standing.imitates else reasons.NEW_TARGET
    if verdict == "spam" and terms.mode != "block" and not _mode_blocks(terms, reason):
        verdict, reason, shadowed = "unsure", reasons.SHADOW, reason
    found = Verdict(message.id, verdict, 0.0 if is_binary else assessment.score, assessment.lessons)
    found.reason, found.rule, found.shadowed = reason, rule, shadowed
    found.odds = round(standing.odds, 2)
    if standing.variant:
        found.campaign, found.variant = message.campaign, standing.variant.id
        found.imitates = standing.imitates.id if standing.imitates else None
        found.is_reached = standing.is_reached and not rule
    return found


def by_thresholds(score: float, terms: Terms, spam_threshold: float) -> VerdictName:
    if score >= spam_threshold:
        return "spam"
    return "unsure" if score >= terms.unsure_threshold else "ham"


def _mode_blocks(terms: Terms, reason: str | None) -> bool:
    """Return whether a mode other than `block` lets a `spam` with this reason stand."""
    return terms.mode == "rules" and reason in (reasons.RULE, reasons.CAMPAIGN)


def _by_score(
    message: Scored, assessment: Assessment, terms: Terms, standing: Standing, doubts: Doubts
) -> tuple[VerdictName, str | None]:
    """Return the verdict of the thresholds, unless something speaks against a block."""
    score, holds = assessment.score, terms.holds == "on"
    is_trusted = standing.is_established or standing.is_known_source or standing.is_own_name
    odds = standing.odds if holds else 1
    if odds > 1 and raised(score, odds) >= doubts.raised_threshold(terms):
        may_be_held = not standing.is_from_spammer
        if may_be_held and doubts.is_unfamiliar(message, assessment, terms, is_suspect=True):
            return "unsure", reasons.UNFAMILIAR
        return "spam", reasons.SUSPECT if score < doubts.threshold(terms) else None
    if score < terms.spam_threshold:
        return by_thresholds(score, terms, terms.spam_threshold), None
    if holds and is_trusted:
        return "unsure", reasons.ESTABLISHED if score >= doubts.threshold(terms) else None
    if doubts.is_unfamiliar(message, assessment, terms) and holds:
        return "unsure", reasons.UNFAMILIAR
    return by_thresholds(score, terms, doubts.threshold(terms)), None

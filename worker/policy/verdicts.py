"""From a score to a verdict. The stream, `check`, `evaluate` and `/v1/explain` all decide here."""

from typing import Protocol

from smsfilter.store.entries import (
    BINARY,
    BINARY_TEXT,
    ESTABLISHED,
    SHADOW,
    UNFAMILIAR,
    WARM_UP,
    Verdict,
    VerdictName,
)
from smsfilter.store.lessons import Scored
from smsfilter.store.policy.terms import Policy, Terms
from smsfilter.worker.model.model import Assessment


class Doubts(Protocol):
    """What can speak against blocking a message on its score."""

    def threshold(self, terms: Terms) -> float: ...
    def is_unfamiliar(self, assessment: Assessment) -> bool: ...
    def is_established(self, message: Scored, assessment: Assessment) -> bool: ...


def decide(message: Scored, assessment: Assessment, policy: Policy, doubts: Doubts) -> Verdict:
    """Give a message its verdict. The first line that applies wins."""
    terms = policy.terms_for(message.customer) if message.customer else policy.terms
    is_binary = message.text == BINARY_TEXT
    score = 0.0 if is_binary else assessment.score
    verdict: VerdictName
    reason = rule = shadowed = None
    if policy.matches and (match := policy.matches.get(message.id)):
        verdict, reason, rule = match.verdict, match.reason, match.rule
    elif is_binary:
        verdict, reason = "unsure", BINARY
    elif not assessment.ready:
        verdict, reason = "unsure", WARM_UP
    elif score < terms.spam_threshold:
        verdict = "unsure" if score >= terms.unsure_threshold else "ham"
    elif doubts.is_unfamiliar(assessment) and terms.holds == "on":
        verdict, reason = "unsure", UNFAMILIAR
    elif score < doubts.threshold(terms):
        verdict = "unsure"
    elif terms.holds == "on" and doubts.is_established(message, assessment):
        verdict, reason = "unsure", ESTABLISHED
    else:
        verdict = "spam"
    if verdict == "spam" and terms.mode == "shadow":
        shadowed = reason
        verdict, reason = "unsure", SHADOW
    return Verdict(
        message.id, verdict, score, assessment.lessons, reason, rule, message.campaign, shadowed
    )

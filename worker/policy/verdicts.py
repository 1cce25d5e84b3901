"""From a score to a verdict. The stream, `check`, `evaluate` and `/v1/explain` all decide here."""

from typing import Protocol

from smsfilter.store.entries import (
    ESTABLISHED,
    SHADOW,
    UNFAMILIAR,
    WARM_UP,
    Verdict,
    VerdictName,
)
from smsfilter.store.lessons import Scored
from smsfilter.store.metrics import shown_threshold
from smsfilter.store.policy.rules import Rule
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
    score = assessment.score
    verdict: VerdictName
    reason = rule = None
    if policy.matches and (match := policy.matches.get(message.id)):
        verdict, reason, rule = match.verdict, match.reason, match.rule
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
        verdict, reason = "unsure", SHADOW
    return Verdict(message.id, verdict, score, assessment.lessons, reason, rule, message.campaign)


def deciding_line(
    verdict: Verdict, rule: Rule | None, is_ruled: bool, terms: Terms, threshold: float
) -> tuple[int, str]:
    """Return which line of the contract's table gave a verdict, and the same in words."""
    spam_from = f"the spam threshold in force, {shown_threshold(threshold)}"
    if rule:
        line, words = 1 if rule.action == "block" else 2, f"rule {rule.id}, {rule.describe()}"
    elif is_ruled:
        line, words = 3, f"the ruling on campaign {verdict.campaign}"
    elif verdict.reason in _LINES:
        line, words = _LINES[verdict.reason]
    elif verdict.verdict == "ham":
        line, words = 7, f"the score is below the unsure threshold, {terms.unsure_threshold:g}"
    else:
        line, words = 7, f"the score {'reaches' if verdict.score >= threshold else 'is below'} "
        words += spam_from
    return line, words + "; it would be blocked, but for shadow mode" * (verdict.reason == SHADOW)


_LINES: dict[str | None, tuple[int, str]] = {
    WARM_UP: (4, "the model is warming up"),
    UNFAMILIAR: (5, "the score would block, but the model does not know this traffic"),
    ESTABLISHED: (6, "the score would block, but it is an established template"),
}

"""From a score to a verdict. The stream, `check`, `evaluate` and `/v1/explain` all decide here."""

from collections.abc import Sequence

from smsfilter.store.entries import TRUSTED_SENDER, WARM_UP, Entry, Verdict
from smsfilter.store.lessons import Step
from smsfilter.store.policy import Policy
from smsfilter.worker.model.model import Assessment, Model


def decide(message: Entry | Step, assessment: Assessment, policy: Policy) -> Verdict:
    """Give a message its verdict. The first line that applies wins."""
    score, lessons = assessment.score, assessment.lessons
    if message.sender and policy.trusts(message.sender):
        return Verdict(message.id, "ham", score, lessons, TRUSTED_SENDER)
    if not assessment.ready:
        return Verdict(message.id, "unsure", score, lessons, WARM_UP)
    if score >= policy.spam_threshold:
        return Verdict(message.id, "spam", score, lessons)
    if score >= policy.unsure_threshold:
        return Verdict(message.id, "unsure", score, lessons)
    return Verdict(message.id, "ham", score, lessons)


def score_and_learn(model: Model, steps: Sequence[Step], policy: Policy) -> list[Verdict]:
    """Take the model through these steps in order, and return the messages' verdicts."""
    return [
        decide(step, assessment, policy)
        for step, assessment in zip(steps, model.learn(steps), strict=True)
        if not step.late
    ]


def score_only(model: Model, messages: Sequence[Entry], policy: Policy) -> list[Verdict]:
    """Return the verdicts that these messages would get now, whatever their labels."""
    assessments = model.assess([message.text or "" for message in messages])
    return [decide(*pair, policy) for pair in zip(messages, assessments, strict=True)]

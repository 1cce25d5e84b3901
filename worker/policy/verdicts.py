"""From a score to a verdict."""

from typing import Protocol

from smsfilter.store.entries import TRUSTED_SENDER, WARM_UP, Verdict
from smsfilter.worker.model.model import Assessment


class Thresholds(Protocol):
    @property
    def spam_threshold(self) -> float: ...
    @property
    def unsure_threshold(self) -> float: ...


def decide(
    message_id: str, assessment: Assessment, thresholds: Thresholds, trusted: bool = False
) -> Verdict:
    score, lessons = assessment.score, assessment.lessons
    if trusted:
        return Verdict(message_id, "ham", score, lessons, TRUSTED_SENDER)
    if not assessment.ready:
        return Verdict(message_id, "unsure", score, lessons, WARM_UP)
    if score >= thresholds.spam_threshold:
        return Verdict(message_id, "spam", score, lessons)
    if score >= thresholds.unsure_threshold:
        return Verdict(message_id, "unsure", score, lessons)
    return Verdict(message_id, "ham", score, lessons)

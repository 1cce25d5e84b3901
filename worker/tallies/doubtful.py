"""Choose which of the messages that are in no campaign are worth asking about in review."""

from smsfilter.store.messages.entries import BINARY, UNFAMILIAR, WARM_UP, Decision
from smsfilter.worker.policy.judged import Judged

# Review asks about a message that is in no campaign only if its score is from `_LEAST_DOUBT` up to
# `_SUREST`, or its verdict is `unsure`.
_LEAST_DOUBT, _SUREST = 0.25, 0.99


def doubtful_ids(judged: Judged) -> list[str]:
    """Return the ids of the messages that are in no campaign and whose verdicts may be wrong."""
    rows = zip(judged.ids, judged.decisions, judged.scores, strict=True)
    return [name for name, one, score in rows if not one.campaign and _is_doubtful(one, score)]


def _is_doubtful(decision: Decision, score: float) -> bool:
    """Return whether a message's verdict is uncertain enough for review to ask about it.

    That is so during warm-up, for a held message, and for a middling score or an `unsure` verdict.
    It is never so for a message that a rule decided, or for a binary message.
    """
    if decision.reason in (WARM_UP, UNFAMILIAR):
        return True
    is_by_score = not decision.rule and decision.reason != BINARY
    return is_by_score and (_LEAST_DOUBT <= score < _SUREST or decision.verdict == "unsure")

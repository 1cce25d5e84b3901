"""Choose the one-off messages that review may ask about."""

from smsfilter.store.messages.entries import BINARY, UNFAMILIAR, WARM_UP, Decision
from smsfilter.worker.policy.judged import Judged

# A message with a score outside this range is not worth reviewing, unless it is `unsure`.
_LEAST_DOUBT, _SUREST = 0.25, 0.99


def doubtful_ids(judged: Judged) -> list[str]:
    """Return the messages in no campaign that review may ask about."""
    rows = zip(judged.ids, judged.decisions, judged.scores, strict=True)
    return [name for name, one, score in rows if not one.campaign and _is_doubtful(one, score)]


def _is_doubtful(decision: Decision, score: float) -> bool:
    """Return whether a verdict depended on the score, or nearly did, and may well be wrong."""
    if decision.reason in (WARM_UP, UNFAMILIAR):
        return True
    is_by_score = not decision.rule and decision.reason != BINARY
    return is_by_score and (_LEAST_DOUBT <= score < _SUREST or decision.verdict == "unsure")

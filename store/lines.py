"""Which line of the contract's table gave a verdict, in words."""

from smsfilter.store.entries import (
    BINARY,
    ESTABLISHED,
    SHADOW,
    UNFAMILIAR,
    WARM_UP,
    Verdict,
    as_graded,
)
from smsfilter.store.metrics import shown_threshold
from smsfilter.store.policy.rules import Rule

_BY_REASON: dict[str | None, tuple[int, str]] = {
    BINARY: (4, "it is binary, so there is no text to score"),
    WARM_UP: (4, "the model is warming up"),
    UNFAMILIAR: (5, "the score would block, but the model does not know this traffic"),
    ESTABLISHED: (6, "the score would block, but it is an established template"),
}


def deciding_line(
    verdict: Verdict, rule: Rule | None, thresholds: tuple[float, float] | None = None
) -> tuple[int, str]:
    """Return the line's number and its words. `thresholds` are unsure's and spam's, if known."""
    blocks = as_graded(verdict.verdict, verdict.reason) == "spam"
    if verdict.rule:
        about = rule.describe() if rule else "which has since been removed"
        line, words = 1 if blocks else 2, f"rule {verdict.rule}, {about}"
    elif verdict.was_ruled:
        line, words = 3, f"the ruling on campaign {verdict.campaign}"
    elif verdict.reason in _BY_REASON:
        line, words = _BY_REASON[verdict.reason]
    elif verdict.verdict == "ham":
        line, words = 7, "the score is below the unsure threshold"
        words += f", {thresholds[0]:g}" if thresholds else ""
    else:
        line, words = 7, f"the score {'reaches' if blocks else 'is below'} the spam threshold"
        words += f" in force, {shown_threshold(thresholds[1])}" if thresholds else " of that time"
    return line, words + "; it would be blocked, but for shadow mode" * (verdict.reason == SHADOW)

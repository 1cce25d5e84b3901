"""Which line of the contract's table gave a verdict, in words."""

from smsfilter.store.figures.metrics import shown_threshold
from smsfilter.store.messages import entries as reasons
from smsfilter.store.messages.entries import SHADOW, Verdict, as_graded
from smsfilter.store.policy.rules import Rule
from smsfilter.store.variants.variant import Variant

_BY_REASON: dict[str | None, tuple[int, str]] = {
    reasons.ESTABLISHED: (4, "the score would block, but it is an established template"),
    reasons.BINARY: (7, "it is binary, so there is no text to score"),
    reasons.WARM_UP: (7, "the model is warming up"),
    reasons.UNFAMILIAR: (7, "the score would block, but the model does not know this traffic"),
    reasons.NEW_TARGET: (7, "it has a new target in a trusted wording, so review asks about it"),
    reasons.SUSPECT: (7, "its unknown target, or spam from its source, raises its score enough"),
}


def deciding_line(
    verdict: Verdict,
    rule: Rule | None,
    imitated: Variant | None,
    thresholds: tuple[float, float] | None = None,
) -> tuple[int, str]:
    """Return the line's number and its words. `thresholds` are unsure's and spam's, if known."""
    blocks = as_graded(verdict.verdict, verdict.reason) == "spam"
    reason = verdict.shadowed or verdict.reason
    if verdict.rule:
        about = rule.describe() if rule else "which has since been removed"
        line, words = 1 if blocks else 2, f"rule {verdict.rule}, {about}"
        if rule and rule.action == "reserve":
            words += "; the message is not from a customer who holds that name"
    elif verdict.was_ruled and verdict.is_reached:
        line, words = 5, f"a ruling on another variant of campaign {verdict.campaign}"
    elif verdict.was_ruled:
        line, words = 3, f"the ruling on campaign {verdict.campaign}"
        words += f", variant {verdict.variant}" if verdict.variant else ""
    elif reason == reasons.IMITATION:
        line, words = 6, f"it imitates the established variant {verdict.imitates}"
        words += f", {imitated.describe()}" if imitated else ""
    elif reason in _BY_REASON:
        line, words = _BY_REASON[reason]
    elif verdict.verdict == "ham":
        line, words = 7, "the score is below the unsure threshold"
        words += f", {thresholds[0]:g}" if thresholds else ""
    else:
        line, words = 7, f"the score {'reaches' if blocks else 'is below'} the spam threshold"
        words += f" in force, {shown_threshold(thresholds[1])}" if thresholds else " of that time"
    return line, words + "; it would be blocked, but for the mode" * (verdict.reason == SHADOW)

"""Explain why a message got its verdict.

An explanation is a phrase, and the number of the line that applied in the decision table "From
score to verdict" in docs/contract.md.
"""

from smsfilter.store.figures.metrics import shown_threshold
from smsfilter.store.messages import entries as reasons
from smsfilter.store.messages.entries import SHADOW, Verdict, as_graded
from smsfilter.store.policy.rules import Rule
from smsfilter.store.variants.variant import Variant

_BY_REASON: dict[str | None, tuple[int, str]] = {
    reasons.ESTABLISHED: (4, "the score would block, but its variant or its sender is established"),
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
    """Return which line of the decision table in docs/contract.md gave a verdict, and why.

    The result is the line's number, and a phrase such as "blocked by the rule for evil.example".
    `thresholds` is the unsure threshold and the spam threshold, if they are known.
    """
    blocks = as_graded(verdict.verdict, verdict.reason) == "spam"
    reason = verdict.shadowed or verdict.reason
    if verdict.rule:
        line, why = 1 if blocks else 2, f"by {_rule_in_words(verdict.rule, rule)}"
    elif verdict.was_ruled and verdict.is_reached:
        line, why = 5, f"by a ruling on another variant of campaign {verdict.campaign}"
    elif verdict.was_ruled:
        line, why = 3, f"by the ruling on campaign {verdict.campaign}"
        why += f", variant {verdict.variant}" if verdict.variant else ""
    elif reason == reasons.IMITATION:
        line, why = 6, "because it imitates the established "
        why += f"template {imitated.describe()}" if imitated else f"variant {verdict.imitates}"
    elif reason in _BY_REASON:
        line, why = _BY_REASON[reason][0], f"because {_BY_REASON[reason][1]}"
    elif verdict.verdict == "ham":
        line, why = 7, "because the score is below the unsure threshold"
        why += f", {thresholds[0]:g}" if thresholds else ""
    else:
        line, why = 7, f"because the score {'reaches' if blocks else 'is below'} the spam threshold"
        why += f" in force, {shown_threshold(thresholds[1])}" if thresholds else " of that time"
    if verdict.reason == SHADOW:
        return line, f"delivered only because of the mode; it would be blocked {why}"
    return line, f"{'blocked' if blocks else 'delivered'} {why}"


def reason_in_short(verdict: str | None, reason: str | None) -> str | None:
    """Return a verdict's reason in a few words, to show in a list of messages.

    An `unsure` verdict that has no reason gives "doubtful score".
    """
    if reason == SHADOW:
        return "would be blocked"
    return reason or ("doubtful score" if verdict == "unsure" else None)


def _rule_in_words(rule_id: str, rule: Rule | None) -> str:
    if not rule:
        return f"rule {rule_id}, which has since been removed"
    if rule.action == "reserve":
        return f"the rule that reserves the sender {rule.value} for {rule.customer} (id {rule.id})"
    whose = f", for customer {rule.customer}" if rule.customer else ""
    return f"the rule for {rule.value} ({rule.action} {rule.kind}{whose}; id {rule.id})"

"""Describe in sentences what a policy or rule change would do, for the CLI and the console."""

from smsfilter.store.figures.metrics import shown_threshold
from smsfilter.store.processes.probes import Moved, Preview, Previewed


def in_words(change: Preview, found: Previewed) -> list[str]:
    """Return sentences that say how a policy or rule change would alter recent verdicts."""
    are_blocked = "are blocked now"
    if found.in_shadow_mode:
        is_all = found.in_shadow_mode == found.messages
        are_blocked = f"{'would be' if is_all else 'are or would be'} blocked now"
    lines = [f"Of the newest {found.messages:,} messages, {found.blocked_before:,} {are_blocked}."]
    for moved, way in (
        (found.blocked, "more would be blocked"),
        (found.delivered, "of those would be delivered"),
    ):
        lines += [f"{moved.messages:,} {way}{_labels(moved)}."] * bool(moved.messages)
    if not (found.blocked.messages or found.delivered.messages):
        lines.append("The same ones would be blocked.")
    lines += [f"{found.reworded:,} would move between ham and unsure."] * bool(found.reworded)
    if found.spared_before != found.spared_after and "mode" not in change.values:
        lines.append(
            f"{found.spared_after:,} would be delivered only because of the mode, where "
            f"{found.spared_before:,} are now."
        )
    if found.in_shadow_mode:
        lines.append(
            f"But {found.in_shadow_mode:,} of the messages are in shadow mode: they are counted "
            "here as if it were off, and none of them is really blocked."
        )
    if (
        wanted := change.values.get("spam_threshold")
    ) is not None and found.spam_threshold > wanted:
        in_force = shown_threshold(found.spam_threshold)
        lines.append(f"The budget for blocked ham would keep the threshold in force at {in_force}.")
    if found.replaced:
        lines.append(f"It would replace {found.replaced.describe()}.")
    return lines


def _labels(moved: Moved) -> str:
    if not (moved.labelled_ham or moved.labelled_spam):
        return ", none of them labelled"
    return f": {moved.labelled_ham:,} labelled ham, and {moved.labelled_spam:,} spam"

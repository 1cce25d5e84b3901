"""Print a command's results to standard output, and everything else to standard error."""

import json
import sys

import msgspec
from rich.console import Console

from smsfilter.config.terminal import printable
from smsfilter.store.figures.metrics import HOLDING, Metrics, warm_up_progress

console = Console(markup=False, highlight=False, emoji=False)
error_console = Console(markup=False, highlight=False, emoji=False, stderr=True)

COLOURS = {"spam": "red", "unsure": "yellow", "ham": "green"}


def say(line: str, style: str | None = None) -> None:
    console.print(printable(line), style=style, soft_wrap=True)


def note(line: str) -> None:
    error_console.print(printable(line), style="dim", soft_wrap=True)


def print_json(document: object) -> None:
    sys.stdout.write(json.dumps(msgspec.to_builtins(document)) + "\n")


def figure(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def warm_up_line(spam: int, ham: int) -> str:
    return f"Warming up: {warm_up_progress(spam, ham)}. Until then every verdict is unsure."


def note_state(metrics: Metrics) -> None:
    """Print a warning for each condition that delays messages or limits blocking.

    The conditions are: no worker is running, a consumer group is stalled, a hold is keeping
    unfamiliar messages from being blocked, or the model has too few lessons.
    """
    if not metrics.workers:
        note("No worker is running, so this waits in the stream. Start one: smsfilter worker")
    for group in metrics.groups:
        if group.is_stalled:
            note(group.describe())
    if metrics.holding:
        note(HOLDING)
    if not metrics.ready:
        note(warm_up_line(metrics.spam_lessons, metrics.ham_lessons))

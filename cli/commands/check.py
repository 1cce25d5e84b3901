from typing import Any

import click
import msgspec
from rich.text import Text

from smsfilter.cli.metrics_view import plain_table
from smsfilter.cli.options import (
    example,
    json_option,
    open_store,
    server_options,
    threshold_options,
    typed_text,
)
from smsfilter.cli.output import COLOURS, console, note, print_json, say, warm_up_line
from smsfilter.config.logs import configure_logging
from smsfilter.config.settings import Settings
from smsfilter.config.terminal import printable
from smsfilter.store.connection import Store, decoded
from smsfilter.store.entries import new_entry
from smsfilter.store.message import Message
from smsfilter.store.policy import Policy
from smsfilter.worker.current import current_model
from smsfilter.worker.model.explanation import Explanation, explain
from smsfilter.worker.policy.verdicts import score_only

_NOTICEABLE, _STRONG = 0.05, 0.5  # In log-odds.
_LISTED = 6


@click.command(epilog=example('smsfilter check --explain "You have won! Call 09061701461"'))
@click.argument("text", type=typed_text)
@click.option("--explain", "explains", is_flag=True, help="Show what pushed the score each way.")
@click.option("--sender", type=typed_text, metavar="NAME", help="Its sender, who may be trusted.")
@json_option
@threshold_options
@server_options
def check(text: str, explains: bool, sender: str | None, as_json: bool, **flags: Any) -> None:
    """Score TEXT with the current model. Nothing is stored, and no worker is needed."""
    message = new_entry(Message(text, sender=sender))
    configure_logging("warning")
    with open_store(flags) as store:
        model, settings = current_model(store), _with_workers_thresholds(store)
    [verdict] = score_only(model, [message], Policy.of(settings))
    explanation = explain(model, text) if explains else None
    if not model.ready:
        note(warm_up_line(model.spam_lessons, model.ham_lessons))

    if as_json:
        result = msgspec.to_builtins(verdict) | {"ready": model.ready}
        del result["id"]
        print_json(result | ({"explanation": explanation.summary()} if explanation else {}))
        return
    reason = f", {verdict.reason}" if verdict.reason else ""
    say(
        f"{verdict.verdict} (score {verdict.score:.4f}{reason})", f"bold {COLOURS[verdict.verdict]}"
    )
    if explanation:
        _print_explanation(explanation)


def _with_workers_thresholds(store: Store) -> Settings:
    """Unless told otherwise, give the verdict that the workers would."""
    theirs = decoded(store.redis.hgetall(store.keys.metrics))
    unset = {"spam_threshold", "unsure_threshold"} - store.settings.model_fields_set
    return store.settings.model_copy(
        update={name: float(theirs[name]) for name in unset & {*theirs}}
    )


def _print_explanation(explanation: Explanation) -> None:
    line = Text()
    for piece in explanation.pieces:
        colour = COLOURS["spam" if piece.push > 0 else "ham"]
        style = f"reverse {colour}" if abs(piece.push) >= _STRONG else colour
        line.append(printable(piece.text), style if abs(piece.push) >= _NOTICEABLE else "")
    console.print("", line, "", sep="\n")

    signs = [msgspec.structs.replace(sign, text=f"({sign.text})") for sign in explanation.signs]
    pushes = sorted([*explanation.words(), *signs], key=lambda found: -abs(found.push))
    for title, direction in (("Towards spam", 1), ("Towards ham", -1)):
        table = plain_table(title, "log-odds")
        for found in [found for found in pushes if found.push * direction > 0][:_LISTED]:
            table.add_row(printable(found.text), f"{found.push:+.2f}")
        if table.rows:
            console.print(table)

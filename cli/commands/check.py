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
from smsfilter.config.terminal import printable
from smsfilter.store.entries import new_entry
from smsfilter.store.message import Message
from smsfilter.store.metrics import Metrics
from smsfilter.worker.current import current_filter
from smsfilter.worker.learning.configuring import as_a_new_worker_would
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.model.explanation import Explanation
from smsfilter.worker.policy.trial import status, try_message

_NOTICEABLE, _STRONG = 0.05, 0.5  # In log-odds.
_LISTED = 6


@click.command(epilog=example('smsfilter check --explain "You have won! Call 09061701461"'))
@click.argument("text", type=typed_text)
@click.option("--explain", "explains", is_flag=True, help="Show what pushed the score each way.")
@click.option("--sender", type=typed_text, metavar="NAME", help="Whom it is from.")
@click.option("--recipient", type=typed_text, metavar="NUMBER", help="Whom it goes to.")
@click.option("--customer", type=typed_text, metavar="NAME", help="Whose account sends it.")
@json_option
@threshold_options
@server_options
def check(text: str, explains: bool, as_json: bool, **flags: Any) -> None:
    """Give TEXT its verdict, and say what decided. Nothing is stored, and no worker is needed."""
    parties = {name: flags.pop(name) for name in ("sender", "recipient", "customer")}
    message = new_entry(Message(text, **parties))
    configure_logging("warning")
    with open_store(flags) as store:
        spam_filter, policies = current_filter(store), PolicyReader(store)
        policies.refresh(spam_filter)
    model, rulebook = spam_filter.model, policies.rulebook
    as_a_new_worker_would(rulebook, store.settings, [name for name in flags if flags[name]])
    found, explanation = try_message(
        message, spam_filter, rulebook, policies.campaigns, policies.now_ms
    )
    state: Any = status(spam_filter, rulebook.stored.terms(message.customer))
    notices = Metrics(**state).notices()
    if not model.ready:
        note(warm_up_line(model.spam_lessons, model.ham_lessons))
    for notice in notices:
        note(notice)

    if as_json:
        result = {name: value for name, value in found.items() if value is not None}
        result |= {"ready": model.ready, "notices": notices}
        print_json(result | ({"explanation": explanation.summary()} if explains else {}))
        return
    reason = f", {found['reason']}" if found["reason"] else ""
    verdict = found["verdict"]
    say(f"{verdict} (score {found['score']:.4f}{reason})", f"bold {COLOURS[verdict]}")
    say(f"Decided by line {found['line']}: {found['decided_by']}.")
    if explains:
        _print_explanation(explanation)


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

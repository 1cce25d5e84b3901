from typing import Any

import click

from smsfilter.cli.asking import Asker
from smsfilter.cli.message_view import print_explanation
from smsfilter.cli.options import (
    example,
    json_option,
    open_store,
    server_options,
    threshold_options,
    typed_text,
)
from smsfilter.cli.output import COLOURS, note, print_json, say, warm_up_line
from smsfilter.producer.records.story import explained
from smsfilter.store.messages.entries import WARM_UP_LESSONS, new_entry
from smsfilter.store.messages.message import Message

_FIELDS = (
    "verdict",
    "score",
    "model",
    "reason",
    "rule",
    "campaign",
    "variant",
    "imitates",
    "line",
    "decided_by",
)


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
    """Print the verdict that TEXT would get, and the reason for that verdict.

    Nothing is stored, and no worker is needed.
    """
    parties = {name: flags.pop(name) for name in ("sender", "recipient", "customer")}
    message = new_entry(Message(text, **parties))
    with open_store(flags) as store:
        found = explained(Asker(store, [name for name in flags if flags[name]]), message)
    is_ready = min(found.lessons) >= WARM_UP_LESSONS
    for notice in [warm_up_line(*found.lessons)] * (not is_ready) + found.notices:
        note(notice)

    if as_json:
        result = {name: value for name in _FIELDS if (value := getattr(found, name)) is not None}
        result |= {"ready": is_ready, "notices": found.notices}
        pushes = {"log_odds": found.log_odds, "words": found.words, "signs": found.signs}
        print_json(result | ({"explanation": pushes} if explains else {}))
        return
    reason = f", {found.reason}" if found.reason else ""
    say(f"{found.verdict} (score {found.score:.4f}{reason})", f"bold {COLOURS[found.verdict]}")
    say(f"Why: {found.decided_by}.")
    if explains:
        print_explanation(found)

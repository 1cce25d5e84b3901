from typing import Any

import click
from msgspec.structs import asdict

from smsfilter.cli.asking import Asker
from smsfilter.cli.options import (
    confirmed,
    example,
    json_option,
    open_store,
    server_options,
    typed_text,
)
from smsfilter.cli.output import note, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.receipts import is_done_soon
from smsfilter.producer.records.erasing import LATER_COPIES, Erasure

_PATIENCE_S = 120


@click.command(epilog=example("smsfilter erase +447700900123"))
@click.argument("number", type=typed_text)
@click.option("--yes", is_flag=True, help="Do not ask.")
@json_option
@server_options
def erase(number: str, yes: bool, as_json: bool, **flags: Any) -> None:
    """Erase everything that NUMBER sent, was sent or reported. It cannot be undone.

    Of each message, only the id and the verdict stay.
    """
    with open_store(flags) as store:
        erasure = Erasure(store, number, Asker(store))
        for line in erasure.traces.in_words():
            (note if as_json else say)(line)
        if not (yes or confirmed("Erase these for good?")):
            raise SmsFilterError("nothing was erased; add --yes to go ahead")
        is_done = is_done_soon(store, erasure.carry_out(), _PATIENCE_S)
    if as_json:
        print_json(asdict(erasure.traces) | {"done": is_done, "later_copies": LATER_COPIES})
    else:
        say("Erased." if is_done else "Queued: they are erased as soon as a worker gets to it.")
        say(LATER_COPIES)

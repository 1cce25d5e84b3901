from typing import Any

import click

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
from smsfilter.producer.records.erasing import LATER_COPIES, Erasure
from smsfilter.producer.sending.receipts import wait_until_done

_PATIENCE_S = 120


@click.command(epilog=example("smsfilter erase +447700900123"))
@click.argument("number", type=typed_text)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--doubtful", is_flag=True, help="Also texts that may contain it only by chance.")
@click.option(
    "--old-lessons",
    is_flag=True,
    help="Also all lessons that earlier releases kept with no sender.",
)
@json_option
@server_options
def erase(
    number: str, yes: bool, doubtful: bool, old_lessons: bool, as_json: bool, **flags: Any
) -> None:
    """Erase the messages that NUMBER sent, received or reported, and the texts that contain NUMBER.

    Only the id and the verdict of each message are kept. Erasing cannot be undone.
    """
    with open_store(flags) as store:
        erasure = Erasure(store, number, Asker(store), doubtful=doubtful, old_lessons=old_lessons)
        traces = erasure.traces
        for line in traces.found():
            (note if as_json else say)(line)
        if not yes:
            for line in traces.left():
                (note if as_json else say)(f"Not included: {line}")
            if not confirmed("Erase these for good?"):
                raise SmsFilterError("nothing was erased; add --yes to go ahead")
        is_done = wait_until_done(store, erasure.carry_out(), _PATIENCE_S)
    if as_json:
        print_json(traces.as_shown(is_done))
    else:
        for line in (*traces.outcome(is_done), LATER_COPIES):
            say(line)

from typing import Any

import click

from smsfilter.cli.options import (
    LabelChoice,
    example,
    json_option,
    open_store,
    reporter_option,
    server_options,
    typed_text,
)
from smsfilter.cli.output import note, note_state, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.sender import Sender
from smsfilter.store.entries import new_entry
from smsfilter.store.message import LateLabel, Message
from smsfilter.store.metrics import read_metrics
from smsfilter.store.records import read_records


@click.command(epilog=example("smsfilter label msg-1042 ham"))
@click.argument("message_id", metavar="ID", type=typed_text)
@click.argument("value", type=LabelChoice("spam", "ham", "undo", "forget"))
@click.option("--audit", is_flag=True, help="The message was picked at random.")
@click.option("--campaign", "is_ruling", is_flag=True, help="It holds for its whole campaign.")
@reporter_option
@json_option
@server_options
def label(
    message_id: str,
    value: LateLabel,
    audit: bool,
    is_ruling: bool,
    reporter: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Label a message that was sent before. A different label replaces the earlier one.

    `undo` withdraws the label. `forget` also erases the text.
    """
    entry = new_entry(
        Message(
            id=message_id,
            label=value,
            audit=audit,
            reporter=reporter,
            scope="campaign" if is_ruling else None,
        )
    )
    with open_store(flags) as store:
        [record] = read_records(store, [entry.id])
        if record and record.forgotten is not None and value in ("spam", "ham"):
            raise SmsFilterError(f"{entry.id} was forgotten, so there is no text to learn")
        Sender(store).send([entry])
        is_known = bool(record and not record.early)
        if as_json:
            print_json({"id": entry.id, "label": value, "known": is_known})
        else:
            say(f"Sent: {entry.id} {value}.")
        if not is_known:
            note("No message has this id yet. The label waits for it, and is then a dead letter.")
        note_state(read_metrics(store))

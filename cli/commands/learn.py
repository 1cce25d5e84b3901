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
from smsfilter.cli.output import note_state, print_json, say
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.entries import new_entry
from smsfilter.store.messages.message import Label, Message


@click.command(epilog=example('smsfilter learn ham "Your code is 482913"'))
@click.argument("value", type=LabelChoice("spam", "ham"))
@click.argument("text", type=typed_text)
@reporter_option
@json_option
@server_options
def learn(value: Label, text: str, reporter: str | None, as_json: bool, **flags: Any) -> None:
    """Teach the model that TEXT is spam or ham.

    The command prints an id, which you can give to `smsfilter label` to correct the label later.
    """
    entry = new_entry(Message(text, label=value, reporter=reporter))
    with open_store(flags) as store:
        InputWriter(store).send([entry])
        if as_json:
            print_json({"id": entry.id, "label": value})
        else:
            say(f"{'Reported' if entry.reporter else 'Sent'} as {value}, with the id {entry.id}.")
        note_state(read_metrics(store))

from typing import Any

import click

from smsfilter.cli.asking import Asker
from smsfilter.cli.campaign_view import print_reach
from smsfilter.cli.options import (
    LabelChoice,
    example,
    json_option,
    open_store,
    reporter_option,
    ruling_dry_run_option,
    server_options,
    typed_text,
)
from smsfilter.cli.output import note, note_state, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.editors.policy import this_user
from smsfilter.producer.editors.reach import preview_on_message, reach_of
from smsfilter.producer.review.labelling import check_labels
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.entries import new_entry
from smsfilter.store.messages.message import LateLabel, Message

_REACH = ("ruled", "reaches", "spares", "is_whole")


@click.command(
    epilog=example(
        "smsfilter label msg-1042 ham", "smsfilter label msg-7 spam --campaign --dry-run"
    )
)
@click.argument("message_id", metavar="ID", type=typed_text)
@click.argument("value", type=LabelChoice("spam", "ham", "undo", "forget"))
@click.option("--audit", is_flag=True, help="The message was picked at random.")
@click.option(
    "--campaign",
    "is_ruling",
    is_flag=True,
    help="Apply the label to the message's whole variant: its wording, source and links.",
)
@ruling_dry_run_option
@reporter_option
@json_option
@server_options
def label(
    message_id: str,
    value: LateLabel,
    audit: bool,
    is_ruling: bool,
    dry_run: bool,
    reporter: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Label a message that was sent before. A new label replaces any earlier label.

    The value `undo` withdraws the message's label. The value `forget` withdraws the label and also
    erases the message's text.
    """
    if dry_run and (not is_ruling or value == "forget"):
        raise click.UsageError("--dry-run is for a ruling: spam, ham or undo, with --campaign")
    entry = new_entry(
        Message(
            id=message_id,
            label=value,
            audit=audit,
            reporter=reporter,
            scope="campaign" if is_ruling else None,
        )
    )
    entry.ruled_by = this_user() if is_ruling else ""
    with open_store(flags) as store:
        [(_, record, refusal)] = check_labels(store, [entry])
        if refusal:
            raise SmsFilterError(refusal)
        is_known = record is not None
        if dry_run and not is_known:
            raise SmsFilterError("no message has this id yet, so a ruling's reach is unknown")
        details = reach = None
        if is_ruling and record and record.text and value != "forget":
            details = preview_on_message(store, entry.id, record.variant, value, Asker(store))
            reach = details and reach_of(store, details, value)
        if not dry_run:
            InputWriter(store).send([entry])
        if as_json:
            about = {name: getattr(details, name) for name in _REACH} if details else {}
            print_json({"id": entry.id, "label": value, "known": is_known} | about)
        else:
            if not dry_run:
                say(f"Sent: {entry.id} {value}.")
            if reach:
                print_reach(reach)
            elif dry_run:
                say("This message is in no campaign yet, so a ruling reaches no other variant.")
        if not is_known:
            note("No message has this id yet. The label waits for it, and is then a dead letter.")
        if dry_run:
            note("Nothing has been changed.")
        else:
            note_state(read_metrics(store))

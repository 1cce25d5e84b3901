from itertools import islice
from typing import Any

import click

from smsfilter.cli.options import (
    confirmed,
    example,
    json_option,
    open_store,
    server_options,
    typed_text,
)
from smsfilter.cli.output import note, note_state, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages import dead as letters

_SHOWN_LENGTH = 60


@click.group(epilog=example("smsfilter dead list"))
def dead() -> None:
    """List or resend dead letters, which are refused entries that are kept with the reason."""


@dead.command("list", epilog=example("smsfilter dead list --last 10"))
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the newest.")
@json_option
@server_options
def list_(last: int | None, as_json: bool, **flags: Any) -> None:
    """List the dead letters, newest first, one per line."""
    with open_store(flags) as store:
        letter, advice = None, {}
        for letter in islice(letters.read_dead_letters(store), last):
            if as_json:
                print_json(letter)
            else:
                about = "  ".join(letter.get(name, "-")[:_SHOWN_LENGTH] for name in ("id", "text"))
                say(f"{letter['dead_letter']}  {letter.get('reason')}  {about}")
                advice[letter.get("reason", "").partition(":")[0]] = letters.advice_on(letter)[1]
        for reason, words in advice.items():
            note(f"{reason[:1].upper()}{reason[1:]}: {words}")
        if letter is None:
            note("There are no dead letters.")


@dead.command(
    epilog=example("smsfilter dead requeue 1772366400000-0", "smsfilter dead requeue --all")
)
@click.argument("chosen", metavar="[DEAD_LETTER]...", nargs=-1, type=typed_text)
@click.option("--all", "everything", is_flag=True, help="All of them, without asking.")
@json_option
@server_options
def requeue(chosen: tuple[str, ...], everything: bool, as_json: bool, **flags: Any) -> None:
    """Send dead letters to the workers again, unchanged.

    Each DEAD_LETTER is the id of a dead letter, or the id of the message in it.
    """
    with open_store(flags) as store:
        found = [
            (letter["dead_letter"], letter.get("id")) for letter in letters.read_dead_letters(store)
        ]
        for unknown in {*chosen} - {name for names in found for name in names}:
            raise SmsFilterError(f"there is no dead letter {unknown}; see `smsfilter dead list`")
        question = f"Requeue all {len(found):,} dead letters?"
        if found and not (chosen or everything or confirmed(question)):
            raise SmsFilterError("nothing was requeued; name some dead letters, or add --all")
        wanted = [
            names[0]
            for names in reversed(found)
            if everything or not chosen or {*names} & {*chosen}
        ]
        moved = letters.requeue(store, wanted)
        if as_json:
            print_json({"requeued": moved})
        else:
            say(f"Requeued {moved:,}.")
        if moved:
            note_state(read_metrics(store))

import random
import sys
from collections.abc import Iterator
from typing import Any

import click

from smsfilter.cli.asking import Asker
from smsfilter.cli.campaign_view import print_reach
from smsfilter.cli.options import example, open_store, server_options
from smsfilter.cli.output import COLOURS, console, note_state, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.editors.reach import preview_on_message, reach_of
from smsfilter.producer.review.labelling import AnsweredError, answer
from smsfilter.producer.review.picking import Candidate, pick
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.message import Label
from smsfilter.store.server.connection import Store

_LABELS: dict[str, Label] = {"s": "spam", "h": "ham"}
_KEYS = "[s]pam  [h]am  [n]ext  [u]ndo  [q]uit"
_LISTED = 3  # Of the variants that an answer reaches, and of those that it spares.


@click.command(epilog=example("smsfilter review"))
@server_options
def review(**flags: Any) -> None:
    """Answer the most useful questions, one key each. One on a variant is a ruling.

    A few are picked at random. They give the audit figures, which describe the whole traffic.
    """
    if not sys.stdin.isatty():
        raise SmsFilterError("review needs a terminal; in a script, use `smsfilter label`")
    with open_store(flags) as store:
        sender, asker = InputWriter(store), Asker(store)
        labelled: list[Candidate] = []
        again: list[Candidate] = []
        candidates = _candidates(store)
        while candidate := again.pop() if again else next(candidates, None):
            key = _ask(store, asker, candidate)
            if key == "q":
                break
            if key in _LABELS:
                labelled += [candidate] * _answer(store, sender, candidate, _LABELS[key])
            elif key == "u":
                again.append(candidate)
                if labelled:
                    again.append(labelled.pop())
                    answer(store, sender.send, again[-1].id, "undo")
        else:
            say("Nothing is left to review.")
        say(f"Labelled {len(labelled)}.")
        note_state(read_metrics(store))


def _answer(store: Store, sender: InputWriter, asked: Candidate, label: Label) -> bool:
    about: Any = {
        "audit": asked.audit,
        "drawn": asked.drawn_before,
        "is_ruling": bool(asked.campaign),
    }
    try:
        answer(store, sender.send, asked.id, label, **about)
    except AnsweredError as error:
        say(f"Not sent: {error}.", "yellow")
        return False
    say(f"-> {label}", COLOURS[label])
    return True


def _candidates(store: Store) -> Iterator[Candidate]:
    seen: set[str] = set()
    rng = random.Random()
    while to_ask := pick(store, 20, rng, seen):
        for candidate in to_ask:
            seen.add(candidate.id)
            yield candidate


def _ask(store: Store, asker: Asker, candidate: Candidate) -> str:
    console.print()
    if candidate.why:
        say(candidate.why, "yellow")
    if candidate.campaign:
        say("Your answer is a ruling on this variant.")
        if details := preview_on_message(store, candidate.id, candidate.variant, "spam", asker):
            print_reach(reach_of(store, details, "spam"), _LISTED)
    if candidate.record.sender:
        say(f"From {candidate.record.sender}", "dim")
    say(candidate.record.text or "", "bold")
    say(_KEYS, "dim")
    while (key := click.getchar().lower()) not in {*_LABELS, "n", "u", "q"}:
        pass
    return key

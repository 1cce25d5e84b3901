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
from smsfilter.producer.editors.policy import this_user
from smsfilter.producer.editors.reach import preview_on_message, reach_of
from smsfilter.producer.review.candidates import Candidate
from smsfilter.producer.review.labelling import AnsweredError, Asked, answer, undo
from smsfilter.producer.review.picking import Review
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.message import Label
from smsfilter.store.server.connection import Store

_LABELS: dict[str, Label] = {"s": "spam", "h": "ham"}
_KEYS = "[s]pam  [h]am  [n]ext  [u]ndo  [q]uit  (or 1 to 5)"
# The digits 1 to 5 work in place of the letter keys, for keyboards that have no Latin letters.
_KEYS_BY_DIGIT = dict(zip("12345", "shnuq", strict=True))
_AT_A_TIME = 10
# A `spam` answer about one variant can also block similar variants. The question shows up to
# `_LISTED` variants that would be blocked too, and up to `_LISTED` that would not.
_LISTED = 3


@click.command(epilog=example("smsfilter review"))
@server_options
def review(**flags: Any) -> None:
    """Label the messages whose labels would help the filter most, with one key press each.

    If a question is about a variant, your answer is a ruling, which labels the whole variant.

    A few messages are picked at random, as audits. Their labels give an unbiased estimate of
    precision and recall on all of the traffic.
    """
    if not sys.stdin.isatty():
        raise SmsFilterError("review needs a terminal; in a script, use `smsfilter label`")
    with open_store(flags) as store:
        sender, asker = InputWriter(store), Asker(store)
        # `labelled` holds each answered question and the time of its answer, for use by undo.
        labelled: list[tuple[Candidate, int]] = []
        again: list[Candidate] = []
        candidates = _candidates(store)
        while candidate := again.pop() if again else next(candidates, None):
            key = _ask(store, asker, candidate)
            if key == "q":
                break
            try:
                if label := _LABELS.get(key):
                    given = answer(store, sender.send, Asked.of(candidate), label, this_user())
                    labelled.append((candidate, given.at))
                    say(f"-> {label}", COLOURS[label])
                elif key == "u":
                    again.append(candidate)
                    if labelled:
                        last, given_at = labelled.pop()
                        undo(store, sender.send, Asked.of(last), this_user(), given_at)
                        again.append(last)
                        say("Undone.", "yellow")
                    else:
                        say("There is no answer to undo.", "yellow")
            except AnsweredError as error:
                say(f"Not sent: {error}.", "yellow")
        else:
            say("Nothing is left to review.")
        say(f"Labelled {len(labelled)}.")
        note_state(read_metrics(store))


def _candidates(store: Store) -> Iterator[Candidate]:
    """Yield the messages to ask the user about, which are picked in batches.

    Before each batch, print a summary of what is left to review, if that summary has changed.
    """
    seen, rng, said = set[str](), random.Random(), ""
    while True:
        review = Review(store, seen)
        outlook, to_ask = review.outlook(), review.pick(_AT_A_TIME, rng)
        if not to_ask:
            return
        words = " ".join([outlook.summary(), *(f"{one.describe()}." for one in outlook.progress)])
        words += " Press q to stop, or go on with the rest." * outlook.is_done
        if words != said:
            console.print()
            say(said := words, "green" if outlook.is_done else "cyan")
        for candidate in [one for one in to_ask if one.matters] or to_ask:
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
    while (key := click.getchar().lower()) not in _KEYS_BY_DIGIT.values():
        if key in _KEYS_BY_DIGIT:
            return _KEYS_BY_DIGIT[key]
    return key

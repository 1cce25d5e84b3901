"""Serve the console's review page, which asks a person to label one message at a time.

Review stops when no remaining question is worth a person's time.
"""

import random
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode
from zlib import crc32

from fastapi import APIRouter, HTTPException, Query, Request, Response

from smsfilter.producer.editors.reach import preview_on_message, reach_of
from smsfilter.producer.review import labelling
from smsfilter.producer.review.candidates import Candidate, readable
from smsfilter.producer.review.labelling import AnsweredError, Asked
from smsfilter.producer.review.picking import Review
from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.message import Label
from smsfilter.store.processes.probes import NoWorkerError
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import variant_id_of
from smsfilter.store.variants.variant import campaign_of
from smsfilter.web.api import TheAsk, TheStore
from smsfilter.web.console.pages import (
    WAITS,
    Form,
    Note,
    author_of,
    from_json,
    go_to,
    render,
    send_and_wait,
)
from smsfilter.web.console.templating import link

router = APIRouter()

_MOST_PASSED = 300
# The review page's URL carries a list of message ids. No more ids are added once the URL has
# `_LONGEST_QUERY` characters, because proxies refuse URLs of 8 KiB.
_LONGEST_QUERY = 6000


class _Passed:
    """Holds the messages not to ask about, because the reviewer skipped or just answered them.

    The skipped messages are kept in the page's URL, as hashes of their ids.
    """

    def __init__(self, given: str, answered: set[str]) -> None:
        self.marks, self._answered = [*filter(None, given.split("."))][-_MOST_PASSED:], answered

    def __contains__(self, message_id: object) -> bool:
        return message_id in self._answered or self.mark(str(message_id)) in self.marks

    @staticmethod
    def mark(message_id: str) -> str:
        return f"{crc32(message_id.encode()):x}"


class _Sender:
    """Sends the labels that result from a reviewer's answer, and waits briefly for a worker.

    Afterwards, `is_waiting` is True if no worker applied the labels in that time.
    """

    def __init__(self, store: Store) -> None:
        self._store, self.is_waiting = store, False

    def __call__(self, entries: list[Entry]) -> None:
        self.is_waiting = not send_and_wait(self._store, entries).is_done


@router.get("/review")
def next_question(
    request: Request,
    store: TheStore,
    ask: TheAsk,
    passed: str = "",
    turn: Annotated[int | None, Query(ge=0)] = None,
    more: str = "",
) -> Response:
    """Show the next message to label.

    With `more`, also show the messages that are rated as not worth a person's time.
    """
    # `turn` seeds the random choice of messages to audit. It is put in the URL, so that reloading
    # the page shows the same question.
    if turn is None:
        return go_to(
            request, link("review", passed=passed, turn=random.randrange(10**9), more=more)
        )
    skip = _Passed(passed, labelling.under_way(store))
    review = Review(store, skip)
    question = _asked_again(request, store, review) or review.next_one(random.Random(turn))
    is_stopped = bool(question and not (question.matters or more))
    with_it = ".".join([*skip.marks, skip.mark(question.id)]) if question else ""
    details = None
    if question and question.campaign and not is_stopped:
        with suppress(NoWorkerError):
            details = preview_on_message(store, question.id, question.variant, "spam", ask)
    return render(
        request,
        "review",
        question=None if is_stopped else question,
        outlook=review.outlook(),
        reach=details and reach_of(store, details, "spam"),
        passed=len(skip.marks),
        going_on=is_stopped and link("review", passed=passed, turn=turn, more=1),
        back=link("review", passed=passed, turn=turn, more=more),
        onward=link("review", passed=passed, turn=turn + 1, more=more),
        passing=link("review", passed=with_it, turn=turn + 1, more=more),
    )


@router.post("/answer")
def answer(request: Request, form: Form, store: TheStore) -> Response:
    if form["label"] not in ("spam", "ham"):
        raise HTTPException(422, "there is no such answer")
    label: Label = "spam" if form["label"] == "spam" else "ham"
    drawn, send = from_json(form["drawn"] or "[]", list[str]), _Sender(store)
    asked = Asked(form["id"], bool(form["audit"]), drawn, bool(form["campaign"]))
    try:
        given = labelling.answer(store, send, asked, label, author_of(request))
    except AnsweredError as error:
        note = Note(f"Not sent: {error}.", is_warning=True, quotes=asked.id)
        return go_to(request, form["onward"], note)
    words = f"Ruled its variant {label}." if asked.is_ruling else f"Labelled {label}."
    undo = "undo-answer", {"id": asked.id, "at": str(given.at), "back": form["back"]}
    note = Note(words + WAITS * send.is_waiting, undo, send.is_waiting, quotes=asked.id)
    return go_to(request, form["onward"], note)


@router.post("/undo-answer")
def undo_answer(request: Request, form: Form, store: TheStore) -> Response:
    """Undo a reviewer's answer, and show the same question again."""
    send, given_at, name = _Sender(store), from_json(form["at"], int), form["id"]
    try:
        asked = labelling.undo(store, send, Asked(name), author_of(request), given_at)
    except AnsweredError as error:
        note = Note(f"Not undone: {error}.", is_warning=True, quotes=name)
        return go_to(request, form["back"], note)
    kind = "ruling" if asked.is_ruling else "audit" if asked.audit else "label"
    address = f"{form['back']}&{urlencode({'again': name, 'as': kind})}"
    for earlier in asked.drawn_before:
        if len(address) < _LONGEST_QUERY:
            address += f"&{urlencode({'drawn': earlier})}"
    return go_to(request, address, Note("Undone." + WAITS * send.is_waiting, None, send.is_waiting))


def _asked_again(request: Request, store: Store, review: Review) -> Candidate | None:
    """Return the question whose answer was just undone, or None if the URL names none.

    The question is rebuilt from the URL, because it may no longer be first in the review queue.
    """
    query = request.query_params
    for name, record in readable(store, query.getlist("again")[:1], ()):
        listed, kind = review.about(name), query.get("as")
        variant = variant_id_of(store, name, record) if kind == "ruling" else None
        return Candidate(
            name,
            record,
            audit=kind == "audit",
            drawn_before=tuple(query.getlist("drawn")),
            why=listed.why if listed and kind != "audit" else None,
            campaign=variant and campaign_of(variant),
            variant=variant,
            matters=True,
        )
    return None

"""Review: one question at a time."""

import random
from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from zlib import crc32

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import DecodeError, json

from smsfilter.producer.editors.reach import preview_on_message, reach_of
from smsfilter.producer.review import labelling as answering
from smsfilter.producer.review.picking import pick
from smsfilter.store.learning.questions import read_answer
from smsfilter.store.processes.probes import NoWorkerError
from smsfilter.web.api import TheAsk, TheStore
from smsfilter.web.console.pages import Form, Note, go_to, render, send_and_wait
from smsfilter.web.console.templating import link

router = APIRouter()

_AT_A_TIME, _MOST_PASSED = 10, 300


class _Passed:
    """The messages that were passed over, as the address has them, and those just answered."""

    def __init__(self, given: str, answered: set[str]) -> None:
        self.marks, self._answered = [*filter(None, given.split("."))][-_MOST_PASSED:], answered

    def __contains__(self, message_id: object) -> bool:
        return message_id in self._answered or self.mark(str(message_id)) in self.marks

    @staticmethod
    def mark(message_id: str) -> str:
        return f"{crc32(message_id.encode()):x}"


@router.get("/review")
def next_question(
    request: Request,
    store: TheStore,
    ask: TheAsk,
    passed: str = "",
    turn: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    if turn is None:  # It seeds the draw of audits, so that a reload shows the same question.
        return go_to(request, link("review", passed=passed, turn=random.randrange(10**9)))
    rng, skip = random.Random(turn), _Passed(passed, answering.under_way(store))
    questions = pick(store, _AT_A_TIME, rng, skip)
    audits = [question for question in questions if question.audit]
    asked = audits if audits and not rng.randrange(_AT_A_TIME) else questions
    question = asked[0] if asked else None
    with_it = ".".join([*skip.marks, skip.mark(question.id)]) if question else ""
    details = None
    if question and question.campaign:
        with suppress(NoWorkerError):
            details = preview_on_message(store, question.id, question.variant, "spam", ask)
    return render(
        request,
        "review",
        question=question,
        reach=details and reach_of(store, details, "spam"),
        passed=len(skip.marks),
        back=link("review", passed=passed, turn=turn),
        onward=link("review", passed=passed, turn=turn + 1),
        passing=link("review", passed=with_it, turn=turn + 1),
    )


@router.post("/answer")
def answer(request: Request, form: Form, store: TheStore) -> Response:
    send, label = partial(send_and_wait, store), form["label"]
    if label == "undo" and read_answer(store, form["id"])[0]:
        answering.answer(store, send, form["id"], "undo")
        return go_to(request, form["back"], Note("Undone."))
    if label != "spam" and label != "ham":
        raise HTTPException(422, "there is no such answer to give or to undo")
    try:
        drawn = json.decode(form["drawn"] or "[]", type=list[str])
        about: Any = {
            "audit": bool(form["audit"]),
            "drawn": drawn,
            "is_ruling": bool(form["campaign"]),
        }
        answering.answer(store, send, form["id"], "spam" if label == "spam" else "ham", **about)
    except DecodeError:
        raise HTTPException(422, "the form is damaged") from None
    except answering.AnsweredError as error:
        return go_to(request, form["onward"], Note(f"Not sent: {error}.", is_warning=True))
    words = f"Ruled that variant {label}." if form["campaign"] else f"Labelled that one {label}."
    undo = "answer", {"id": form["id"], "label": "undo", "back": form["back"]}
    return go_to(request, form["onward"], Note(words, undo))

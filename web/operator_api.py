"""The routes behind the dashboard. They show texts, so they need the teaching token."""

import random
from itertools import islice

from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from msgspec.structs import asdict

from smsfilter.producer.review import answered, pick
from smsfilter.store import probes
from smsfilter.store.dead import read_dead_letters
from smsfilter.store.entries import new_entry
from smsfilter.web.access import require_teaching
from smsfilter.web.api import TheStore, queue
from smsfilter.web.schemas import REFUSALS, Explained, Queued, ReviewIn, TextIn, ToReview

router = APIRouter(prefix="/v1", responses=REFUSALS, dependencies=[Depends(require_teaching)])

_SHOWN, _SHOWN_LENGTH = 20, 500
_PROBE_TIMEOUT_S, _MAX_WAITING = 3, 16
_BUSY = "too many texts are being tried; try again in a moment"


@router.get("/review")
def messages_to_review(store: TheStore) -> list[ToReview]:
    """Questions for a person, the most useful first. A few are drawn at random."""
    return [
        ToReview(**asdict(candidate.record) | candidate._asdict())
        for candidate in pick(store, _SHOWN, random.Random())
    ]


@router.post("/review", status_code=202)
def answer_review(body: ReviewIn, store: TheStore) -> Queued:
    """Label one of those. Send its `audit`, `drawn_before` and `campaign` back as they came."""
    messages = answered(
        store, body.id, body.label, body.audit, body.drawn_before, bool(body.campaign or body.scope)
    )
    return queue(store, [new_entry(message) for message in messages])


@router.post("/explain", response_model=Explained, responses={429: {"description": _BUSY}})
async def try_text(body: TextIn, request: Request, store: TheStore) -> Response:
    """A text's verdict, with the words that decided it. The text is neither kept nor counted."""
    threads = request.app.state.explaining
    if threads.statistics().tasks_waiting >= _MAX_WAITING:
        raise HTTPException(429, _BUSY)
    answer = await to_thread.run_sync(
        probes.ask, store, body.entry, _PROBE_TIMEOUT_S, limiter=threads
    )
    if answer is None:
        raise HTTPException(503, "no worker answered; start one with `smsfilter worker`")
    return Response(answer, media_type="application/json")


@router.get("/dead")
def dead_letters(store: TheStore) -> list[dict[str, str]]:
    """The newest dead letters, with long fields cut short."""
    shown = ("dead_letter", "reason", "id", "text", "label")
    return [
        {name: letter[name][:_SHOWN_LENGTH] for name in shown if name in letter}
        for letter in islice(read_dead_letters(store), _SHOWN)
    ]

"""Serve the API routes for an operator's daily work, such as search, review, export and erase.

All of these routes need the teaching token, because they can show the texts of messages.
"""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from msgspec import structs, to_builtins
from pydantic import ConfigDict, Field, create_model

from smsfilter.producer.files.writer import EXPORT_COLUMNS, export_lines
from smsfilter.producer.records import search
from smsfilter.producer.records.erasing import Erasure, Traces
from smsfilter.producer.records.export import labelled_rows
from smsfilter.producer.records.report import Summary, make_report
from smsfilter.producer.records.story import explained
from smsfilter.producer.review import labelling as answering
from smsfilter.producer.review.outlook import Outlook
from smsfilter.producer.review.picking import Review
from smsfilter.producer.sending.receipts import wait_until_done
from smsfilter.store.messages import dead
from smsfilter.store.messages.entries import Entry
from smsfilter.store.processes.probes import Explained
from smsfilter.web.access import require_teaching
from smsfilter.web.api import TheAsk, TheAuthor, TheStore, queue
from smsfilter.web.schemas import (
    REFUSALS,
    EraseIn,
    FoundPage,
    Queued,
    RecordOut,
    ReviewIn,
    TextIn,
    ToReview,
    model_of,
)

router = APIRouter(prefix="/v1", responses=REFUSALS, dependencies=[Depends(require_teaching)])

SEARCH_PATIENCE_S, ERASE_PATIENCE_S = 0.5, 20
_SHOWN, _SHOWN_LENGTH, _LINES_AT_ONCE = 20, 500, 500
_CRITERIA: dict[str, Any] = {
    name: (str | None, Field(None, min_length=1)) for name in search.Query.__struct_fields__
}
_Search: Any = create_model(
    "Search",
    # Unknown query parameters are refused, because a search with a misspelt filter would otherwise
    # list everyone's messages.
    __config__=ConfigDict(extra="forbid"),
    limit=(int, Field(50, ge=1, le=1000)),
    before=(int | None, Field(None, ge=0, lt=2**53)),
    **_CRITERIA,
)
_Erased = create_model(
    "Erased",
    __base__=model_of(Traces),
    done=(bool, ...),
    left=(list[str], ...),
    later_copies=(str, ...),
)


@router.get("/messages")
def find_messages(asked: Annotated[_Search, Query()], store: TheStore) -> FoundPage:
    """Search the stored messages, newest first.

    A page with fewer than `limit` messages may not be the last. The last page has `before: null`.
    """
    query = search.Query(**asked.model_dump(exclude={"limit", "before"}))
    found, before = search.find_page(store, query, asked.limit, asked.before, SEARCH_PATIENCE_S)
    shown = [RecordOut(**search.as_shown(one.id, one.record)) for one in found]
    return FoundPage(messages=shown, before=before)


@router.get("/review")
def messages_to_review(store: TheStore) -> list[ToReview]:
    """List messages for a person to label, the most useful first. A few are picked at random."""
    return [
        ToReview(**structs.asdict(candidate.record) | candidate._asdict())
        for candidate in Review(store).pick(_SHOWN, random.Random())
    ]


@router.get("/review/outlook", response_model=model_of(Outlook))
def review_outlook(store: TheStore) -> Any:
    """Count the review questions, and the audits of random messages, that are worth answering.

    Review is done when both `questions` and `audits` are 0.
    """
    return to_builtins(Review(store).outlook())


@router.post(
    "/review",
    status_code=202,
    responses={
        409: {
            "description": (
                "Someone has already given a different answer to this question. That answer "
                "is kept."
            )
        }
    },
)
def answer_review(body: ReviewIn, store: TheStore, by: TheAuthor) -> Queued:
    """Answer a question from `GET /v1/review`, or `undo` an answer.

    Send back the question's `audit`, `drawn_before` and `campaign`.
    """
    written, is_ruling = list[str](), bool(body.campaign or body.scope)

    def send(entries: list[Entry]) -> None:
        written.extend(queue(store, entries))

    try:
        if body.label == "forget":
            send([body.entry])
        else:
            asked = answering.Asked(body.id, body.audit, body.drawn_before, is_ruling)
            if body.label == "undo":
                answering.undo(store, send, asked, by)
            else:
                answering.answer(store, send, asked, body.label, by)
    except answering.AnsweredError as error:
        # The review question already has an answer. Report a conflict (409) only if this request
        # gives a different label, so that a retry of the same request succeeds.
        if error.label != body.label:
            raise HTTPException(409, str(error)) from None
    return Queued(queued=len(written))


@router.post("/explain", response_model=model_of(Explained))
def try_text(body: TextIn, ask: TheAsk) -> Any:
    """Get a text's verdict, and the words that decided it. The text is not stored or counted."""
    return to_builtins(explained(ask, body.entry))


@router.get("/dead")
def dead_letters(store: TheStore) -> list[dict[str, str]]:
    """List the newest dead letters, each with `advice` on what to do. Long fields are truncated."""
    shown = ("dead_letter", "reason", "id", "text", "label")
    return [
        {name: letter[name][:_SHOWN_LENGTH] for name in shown if name in letter}
        | {"advice": dead.advice_on(letter)[1]}
        for letter in islice(dead.read_dead_letters(store), _SHOWN)
    ]


@router.post("/erase", response_model=_Erased)
def erase_number(body: EraseIn, store: TheStore, ask: TheAsk, by: TheAuthor) -> Any:
    """Erase a phone number's data: the messages that it sent, received or reported.

    Messages whose text contains the number are erased too. In the response, `done` says whether a
    worker has finished erasing, and `left` says what data remains and how to remove it.
    """
    erasure = Erasure(
        store, body.number, ask, by, doubtful=body.doubtful, old_lessons=body.old_lessons
    )
    is_done = not body.dry_run and wait_until_done(store, erasure.carry_out(), ERASE_PATIENCE_S)
    return erasure.traces.as_shown(is_done)


@router.get("/export", response_class=StreamingResponse)
def export_labelled(
    store: TheStore, ask: TheAsk, format: Literal["csv", "jsonl"] = "csv"
) -> Response:
    """Download the labelled messages, as a file that `smsfilter produce` can read.

    A worker must be running.
    """
    lines = export_lines(EXPORT_COLUMNS, labelled_rows(store, ask), is_json=format == "jsonl")

    def chunks() -> Iterator[str]:
        while chunk := "".join(islice(lines, _LINES_AT_ONCE)):
            yield chunk

    saved_as = {"content-disposition": f'attachment; filename="labelled.{format}"'}
    kind = "text/csv" if format == "csv" else "application/jsonl"
    return StreamingResponse(chunks(), headers=saved_as, media_type=kind)


@router.get("/report", response_model=model_of(Summary))
def get_report(
    store: TheStore,
    days: Annotated[int, Query(ge=1, le=90)] = 7,
    customer: Annotated[str | None, Query(min_length=1)] = None,
) -> Any:
    """Get a report on the last `days` days: volumes, blocks, campaigns, corrections and quality."""
    return to_builtins(make_report(store, days, customer))

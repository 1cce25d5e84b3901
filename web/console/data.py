"""Serve the console pages for the traffic report, dead letters, export, and erasing a number."""

import re
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response

from smsfilter.producer.editors.customers import warning_if_unknown
from smsfilter.producer.records.erasing import LATER_COPIES, Erasure
from smsfilter.producer.records.report import make_report
from smsfilter.producer.sending.receipts import wait_until_done
from smsfilter.store.messages import dead
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.web.api import TheAsk, TheStore
from smsfilter.web.console.changes import customer_in
from smsfilter.web.console.pages import STREAM_ID, Form, Note, author_of, go_to, render
from smsfilter.web.console.templating import report_file
from smsfilter.web.operator_api import ERASE_PATIENCE_S, export_labelled

router = APIRouter()

_LETTERS = 25


@router.get("/report")
def report(
    request: Request,
    store: TheStore,
    days: Annotated[int, Query(ge=1, le=90)] = 7,
    customer: str = "",
    download: bool = False,
) -> Response:
    made = make_report(store, days, customer_in(store, customer))
    if not download:
        warning = None if made.total.messages else warning_if_unknown(store, made.customer)
        return render(request, "report", report=made, warning=warning)
    saved_as = {"content-disposition": 'attachment; filename="smsfilter-report.html"'}
    return Response(report_file(made), headers=saved_as, media_type="text/html")


@router.get("/dead")
def dead_letters(
    request: Request,
    store: TheStore,
    before: Annotated[str | None, Query(pattern=STREAM_ID)] = None,
) -> Response:
    letters = [*islice(dead.read_dead_letters(store, before), _LETTERS + 1)]
    rows = [(letter, *dead.advice_on(letter)) for letter in letters[:_LETTERS]]
    older = letters[_LETTERS - 1]["dead_letter"] if len(letters) > _LETTERS else None
    return render(request, "dead", rows=rows, older=older, dismissed=dead.Dismissed(store))


@router.post("/requeue")
def requeue(request: Request, form: Form, store: TheStore) -> Response:
    if not (re.match(STREAM_ID, form["id"]) and dead.requeue(store, [form["id"]])):
        raise HTTPException(404, "this dead letter is gone")
    return go_to(request, "dead", Note("Requeued."))


@router.post("/dismiss-dead")
def dismiss_dead_letter(request: Request, form: Form, store: TheStore) -> Response:
    """Stop the overview page from warning about a dead letter.

    If the form sets `older`, also stop the warnings about all older dead letters.
    """
    if not re.match(STREAM_ID, form["id"]):
        raise HTTPException(404, "this dead letter is gone")
    dead.Dismissed(store).add(form["id"], with_older=bool(form["older"]))
    return go_to(request, form["back"], Note("Dismissed. Dead letters stay on their list."))


@router.get("/data")
def data(request: Request) -> Response:
    return render(request, "data", number="", found=None, problem=None)


@router.post("/export")
def export(form: Form, store: TheStore, ask: TheAsk) -> Response:
    kind: Literal["csv", "jsonl"] = "jsonl" if form["format"] == "jsonl" else "csv"
    return export_labelled(store, ask, kind)


@router.post("/erase")
def erase(request: Request, form: Form, store: TheStore, ask: TheAsk) -> Response:
    """Show what is stored about a phone number, and erase that data once the user confirms.

    The form uses POST, so that the number stays out of the browser's history.
    """
    try:
        erasure = Erasure(store, form["number"], ask, author_of(request))
    except BadPolicyError as error:
        return render(request, "data", 422, number=form["number"], found=None, problem=str(error))
    found, left = erasure.traces.found(), erasure.traces.left()
    if not form["confirmed"]:
        return render(request, "data", number=form["number"], found=found, left=left)
    is_done = wait_until_done(store, erasure.carry_out(), ERASE_PATIENCE_S)
    words = " ".join([*found, *erasure.traces.outcome(is_done), LATER_COPIES])
    return go_to(request, "data", Note(words, None, is_warning=bool(left) or not is_done))

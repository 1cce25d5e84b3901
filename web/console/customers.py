"""Serve the console pages that show customers and dismiss their notices."""

from fastapi import APIRouter, Request, Response

from smsfilter.producer.editors.customers import CustomerEditor, side_by_side
from smsfilter.store.policy.stored import read_policy
from smsfilter.web.api import TheStore
from smsfilter.web.console.pages import ROWS_A_PAGE, Form, Note, Offset, author_of, go_to, render

router = APIRouter()


@router.get("/customers")
def customers(request: Request, store: TheStore, search: str = "", offset: Offset = 0) -> Response:
    page = CustomerEditor(store).page(search=search, offset=offset, limit=ROWS_A_PAGE)
    policy = read_policy(store)
    return render(
        request,
        "customers",
        policy=policy,
        page=page,
        search=search,
        offset=offset,
        size=ROWS_A_PAGE,
    )


@router.get("/customer")
def customer(request: Request, name: str, store: TheStore) -> Response:
    found = CustomerEditor(store).show(name)
    return render(
        request,
        "customer",
        mode=read_policy(store).terms(name).mode,
        customer=found,
        tables=side_by_side(found),
    )


@router.post("/dismiss")
def dismiss(request: Request, form: Form, store: TheStore) -> Response:
    """Dismiss the customer's notices that the page showed. Any newer notice stays open."""
    editor = CustomerEditor(store, author_of(request), timeout_s=0)
    notices = editor.dismiss(form["name"], form["ids"].split())
    words = " ".join(f"Dismissed for {form['name']}: {one.why}" for one in notices)
    return go_to(request, form["back"], Note(words or "That was dismissed already."))

"""Provide what all console pages share: rendering, form parsing, redirects and flash messages."""

import base64
from contextlib import suppress
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlsplit
from zlib import crc32

from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from msgspec import DecodeError, Struct, json, msgpack

from smsfilter.config.network import has_tokens
from smsfilter.producer.sending.receipts import wait_until_done
from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.records import read_records
from smsfilter.store.server.connection import Store
from smsfilter.web.api import queue
from smsfilter.web.console.templating import templates, titled

_PATIENCE_S, _NOTE_S = 2, 30
_LONGEST_COOKIE = 4000
ROWS_A_PAGE = 50
STREAM_ID = r"^\d{1,15}-\d{1,15}$"
WAITS = " It waits in the queue until a worker takes it."

Parsed = TypeVar("Parsed")


class Note(Struct, array_like=True):
    """Holds a flash message that says what a form did. It is shown once, on the next page.

    `undo`, if set, holds the URL and the fields of a form that reverses the change.
    """

    words: str
    undo: tuple[str, dict[str, str]] | None = None
    is_warning: bool = False
    # `quotes` is the id of an SMS whose text is shown with this flash message. The flash message
    # travels in a cookie, so it holds only the id and never the private text.
    quotes: str | None = None
    # `link` is a link to show with the note: a console URL, and the link's text.
    link: tuple[str, str] | None = None


class Sent(NamedTuple):
    """The result of sending labels to the input stream."""

    last_id: str  # `last_id` is the stream id of the last label that was sent.
    # `is_done` is true if a worker has applied the labels, so the next page will show them.
    is_done: bool


class _Form(dict[str, str]):
    def __missing__(self, _: str) -> str:
        return ""


async def _form(request: Request) -> _Form:
    return _Form(parse_qsl((await request.body()).decode(errors="replace")))


# `Form` gives a route the posted form's fields. A missing field reads as "".
Form = Annotated[dict[str, str], Depends(_form)]
Offset = Annotated[int, Query(ge=0)]


def from_json(field: str, kind: type[Parsed]) -> Parsed:
    """Decode the JSON in a hidden form field as `kind`. Raise HTTP 422 if it is invalid."""
    try:
        return json.decode(field, type=kind)
    except DecodeError:
        raise HTTPException(422, "the form is damaged") from None


def paged(found: list[Any], offset: int) -> dict[str, Any]:
    """Return the template values for one page of a list: its rows, the total, offset and size."""
    rows = found[offset : offset + ROWS_A_PAGE]
    return {"rows": rows, "total": len(found), "offset": offset, "size": ROWS_A_PAGE}


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    store: Store = request.app.state.store
    settings, note, quoted = store.settings, None, None
    cookie = cookie_name(request, "note")
    if "x-refresh" not in request.headers:
        with suppress(ValueError):
            # `ValueError` means that the cookie is missing or invalid, so no flash message is
            # shown.
            packed = base64.b64decode(request.cookies.get(cookie, ""), b"-_")
            note = msgpack.decode(packed, type=Note)
    # A flash message can quote an SMS, whose text is private. Show that text only on a page with
    # status 200, because a user who is not signed in never gets that status.
    if note and note.quotes and status == HTTPStatus.OK:
        [record] = read_records(store, [note.quotes])
        quoted = record and record.text
    frame: dict[str, Any] = {"namespace": settings.namespace, "note": note, "quoted": quoted}
    frame |= {"can_sign_out": has_tokens(settings), "name": getattr(request.state, "name", "")}
    frame |= {"posted_from": request.method == "POST" and _page_of_the_form(request)}
    is_signed_in = getattr(request.state, "is_signed_in", False)
    frame |= {"here": _address_of(request), "signed_in_at": is_signed_in and _way_back(request)}
    page = templates.get_template(f"{template}.html").render(frame | values)
    response = HTMLResponse(page.encode(errors="replace"), status)
    if note:
        set_cookie(request, response, "note", "", 0)
    return response


def _address_of(request: Request) -> str:
    return request.url.path.lstrip("/") + f"?{request.url.query}" * bool(request.url.query)


def _way_back(request: Request) -> str:
    """Return the URL to go back to after the user signs in.

    For a POST request this is the page that had the form, so that the form is not posted again.
    """
    return "./" + _address_of(request) if request.method == "GET" else _page_of_the_form(request)


def _page_of_the_form(request: Request) -> str:
    """Return the address of the page from which a form was posted."""
    came_from = urlsplit(request.headers.get("referer", ""))
    return own_address(f"{came_from.path.rpartition('/')[2]}?{came_from.query}")


def author_of(request: Request) -> str:
    """Return the author of a change for the history: the user's sign-in name and IP address."""
    where = f"the console, from {request.client.host}" if request.client else "the console"
    name = getattr(request.state, "name", "")
    return f"{name} ({where})" if name else where


def own_address(address: str) -> str:
    """Turn an untrusted URL into a relative console URL, which cannot lead to another site."""
    page, _, query = address.partition("?")
    return f"./{page if page.isalpha() else ''}" + f"?{query}" * bool(query)


def go_to(request: Request, address: str, note: Note | None = None) -> Response:
    """Redirect the browser after it posts a form, so that Reload or Back does not post it again."""
    response = RedirectResponse(own_address(address), 303)
    if note:
        packed = base64.urlsafe_b64encode(msgpack.encode(note)).decode()
        if len(packed) > _LONGEST_COOKIE:
            return go_to(request, address, Note(note.words[:500], None, note.is_warning))
        set_cookie(request, response, "note", packed, _NOTE_S)
    return response


def error_page(request: Request, status: int, detail: Any) -> Response:
    """Return a page that shows an error.

    If the error came from posting a form, redirect to the form's page and show the error there.
    """
    if status == 401:
        return render(request, "sign_in", 401, back=_way_back(request).removeprefix("./"))
    if isinstance(detail, list):
        detail = f"{detail[0]['loc'][-1]}: {detail[0]['msg']}"
    if request.method == "POST" and "referer" in request.headers:
        note = Note(f"That did not work: {titled(detail).rstrip('.')}.", is_warning=True)
        return go_to(request, _page_of_the_form(request).removeprefix("./"), note)
    return render(
        request, "error", status, problem=detail, retries=status == 503 and request.method == "GET"
    )


def send_and_wait(store: Store, entries: list[Entry]) -> Sent:
    """Queue labels, and wait up to `_PATIENCE_S` seconds for a worker to apply them."""
    last_id = queue(store, entries)[-1]
    return Sent(last_id, wait_until_done(store, last_id, _PATIENCE_S))


def cookie_name(request: Request, kind: str) -> str:
    """Return a cookie name that is specific to this Redis server and namespace.

    Cookies ignore ports, so two consoles on one host would otherwise sign each other out.
    """
    store: Store = request.app.state.store
    return (
        f"smsfilter-{kind}-{crc32(f'{store.address.name} {store.settings.namespace}'.encode()):x}"
    )


def set_cookie(request: Request, response: Response, kind: str, value: str, seconds: int) -> None:
    """Set a cookie for the console.

    The cookie has no Path attribute, so it works under whatever URL prefix a proxy gives the
    console.
    """
    is_secure = request.headers.get("origin", request.url.scheme).startswith("https")
    name = cookie_name(request, kind)
    response.set_cookie(name, value, seconds, path=None, secure=is_secure, httponly=True)

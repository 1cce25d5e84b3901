"""What every page has in common: its frame, its forms, and the note on what was just done."""

import base64
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import parse_qsl
from zlib import crc32

from fastapi import Depends, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from msgspec import Struct, msgpack

from smsfilter.config.network import has_tokens
from smsfilter.producer.sending.receipts import wait_until_done
from smsfilter.store.messages.entries import Entry
from smsfilter.store.server.connection import Store
from smsfilter.web.api import queue
from smsfilter.web.console.templating import link, templates

_PATIENCE_S, _NOTE_S = 2, 30
_LONGEST_COOKIE = 4000
ROWS_A_PAGE = 50


class Note(Struct, array_like=True):
    """What a form did, to show once. With `undo`, the address and the fields that take it back."""

    words: str
    undo: tuple[str, dict[str, str]] | None = None
    is_warning: bool = False


class _Form(dict[str, str]):
    def __missing__(self, _: str) -> str:
        return ""


async def _form(request: Request) -> _Form:
    return _Form(parse_qsl((await request.body()).decode(errors="replace")))


Form = Annotated[dict[str, str], Depends(_form)]  # A field that is missing is empty.
Offset = Annotated[int, Query(ge=0)]


def paged(found: list[Any], offset: int) -> dict[str, Any]:
    """Return one page of rows, with what the pager needs."""
    rows = found[offset : offset + ROWS_A_PAGE]
    return {"rows": rows, "total": len(found), "offset": offset, "size": ROWS_A_PAGE}


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    settings, note = request.app.state.store.settings, None
    cookie = cookie_name(request, "note")
    if "x-refresh" not in request.headers:
        with suppress(ValueError):  # There is none.
            packed = base64.b64decode(request.cookies.get(cookie, ""), b"-_")
            note = msgpack.decode(packed, type=Note)
    frame = {"namespace": settings.namespace, "can_sign_out": has_tokens(settings), "note": note}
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
    """Return the address to come back to after signing in. A form is never posted again."""
    return "./" + _address_of(request) * (request.method == "GET")


def author_of(request: Request) -> str:
    """Return who made a change, for the history. A token names nobody, so it is an address."""
    return f"the console, from {request.client.host}" if request.client else "the console"


def own_address(address: str) -> str:
    """Return an address that a request gave, as one of the console's own and never another site."""
    page, _, query = address.partition("?")
    return f"./{page if page.isalpha() else ''}" + f"?{query}" * bool(query)


def go_to(request: Request, address: str, note: Note | None = None) -> Response:
    """Send the browser on after a form, so that a reload or Back never posts it again."""
    response = RedirectResponse(own_address(address), 303)
    if note:
        packed = base64.urlsafe_b64encode(msgpack.encode(note)).decode()
        if len(packed) > _LONGEST_COOKIE:
            return go_to(request, address, Note(note.words[:500], None, note.is_warning))
        set_cookie(request, response, "note", packed, _NOTE_S)
    return response


def error_page(request: Request, status: int, detail: Any) -> Response:
    if status == 401:
        back = _address_of(request) if request.method == "GET" else link("")
        return render(request, "sign_in", 401, back=back, problem=None)
    if isinstance(detail, list):
        detail = f"{detail[0]['loc'][-1]}: {detail[0]['msg']}"
    return render(
        request, "error", status, problem=detail, retries=status == 503 and request.method == "GET"
    )


def send_and_wait(store: Store, entries: list[Entry]) -> bool:
    """Queue labels, and return whether a worker has taken them, so that the next page shows it."""
    return wait_until_done(store, queue(store, entries)[-1], _PATIENCE_S)


def cookie_name(request: Request, kind: str) -> str:
    """Cookies ignore ports, and two consoles on one host must not sign each other out."""
    store: Store = request.app.state.store
    return (
        f"smsfilter-{kind}-{crc32(f'{store.address.name} {store.settings.namespace}'.encode()):x}"
    )


def set_cookie(request: Request, response: Response, kind: str, value: str, seconds: int) -> None:
    """With no path, it belongs to the page's folder: whatever prefix the console is under."""
    is_secure = request.headers.get("origin", request.url.scheme).startswith("https")
    name = cookie_name(request, kind)
    response.set_cookie(name, value, seconds, path=None, secure=is_secure, httponly=True)

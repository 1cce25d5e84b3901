"""Sign in with the teaching token. The browser keeps a signed time, and never the token."""

import hmac
import time

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from smsfilter.config.network import access_of
from smsfilter.config.settings import Settings
from smsfilter.web.api import TheStore
from smsfilter.web.console.pages import Form, cookie_name, go_to, render, set_cookie

router = APIRouter()

_SIGNED_IN_S = 12 * 3600


async def _require_signing_in(request: Request, store: TheStore) -> None:
    if access_of(store.settings, request.headers.get("authorization", "")) == "teach":
        return
    given = request.cookies.get(cookie_name(request, "session"), "")
    until = given.partition(".")[0]
    is_ours = store.settings.teach_token and hmac.compare_digest(
        given.encode(), _signed(store.settings, until).encode()
    )
    if not (is_ours and int(until) > time.time()):
        raise HTTPException(401)


SIGNED_IN = Depends(_require_signing_in)


@router.post("/sign-in")
async def sign_in(request: Request, form: Form, store: TheStore) -> Response:
    settings = store.settings
    if access_of(settings, f"Bearer {form['token']}") != "teach":
        problem = "That is not the teaching token."
        if not settings.teach_token:
            problem = "This server has none. Set SMSFILTER_TEACH_TOKEN, and start it again."
        return render(request, "sign_in", 401, back=form["back"], problem=problem)
    response, until = go_to(request, form["back"]), str(int(time.time()) + _SIGNED_IN_S)
    set_cookie(request, response, "session", _signed(settings, until), _SIGNED_IN_S)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = go_to(request, "")
    set_cookie(request, response, "session", "", 0)
    return response


def _signed(settings: Settings, until: str) -> str:
    token = settings.teach_token.get_secret_value() if settings.teach_token else ""
    return f"{until}.{hmac.new(token.encode(), f'console {until}'.encode(), 'sha256').hexdigest()}"

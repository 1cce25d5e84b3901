"""Sign users in to the console with the teaching token.

The browser's cookie holds a random session secret, and never the token.
"""

import hmac
import secrets
from functools import partial
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from smsfilter.config.network import access_of, has_tokens
from smsfilter.config.settings import Settings
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.processes.sessions import MAX_SESSIONS, is_signed_in, replace_session
from smsfilter.store.server.connection import Store
from smsfilter.web.api import TheStore
from smsfilter.web.console.pages import Form, cookie_name, go_to, render, set_cookie

router = APIRouter()

_SIGNED_IN_S, _LONGEST_NAME = 12 * 3600, 60


def _require_signing_in(request: Request, store: TheStore) -> None:
    settings, secret = store.settings, _secret_in(request)
    has_the_token = access_of(settings, request.headers.get("authorization", "")) == "teach"
    if not has_the_token and not (
        secret and settings.teach_token and is_signed_in(store, _session_name(settings, secret))
    ):
        raise HTTPException(401)
    request.state.is_signed_in = has_tokens(settings)
    request.state.name = "" if has_the_token else unquote(secret.partition(".")[2])


SIGNED_IN = Depends(_require_signing_in)


@router.post("/sign-in")
def sign_in(request: Request, form: Form, store: TheStore) -> Response:
    """Check the teaching token, and start a session.

    The cookie holds the session's secret, which is a random string followed by the user's name. So
    the name cannot be changed after sign-in: a cookie with an edited name matches no session.
    """
    settings, name, problem = store.settings, " ".join(form["name"].split()), None
    if not settings.teach_token:
        problem = (
            "This server has no teaching token. Set SMSFILTER_TEACH_TOKEN, and start it again."
        )
    elif access_of(settings, f"Bearer {form['token']}") != "teach":
        problem = "That is not the teaching token."
    elif not (name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        problem = f"Give your name, in up to {_LONGEST_NAME} characters. The history will show it."
    if problem:
        return render(request, "sign_in", 401, back=form["back"], problem=problem, typed=name)
    response = go_to(request, form["back"])
    secret = f"{secrets.token_urlsafe(32)}.{quote(name, safe='')}"
    _replace_session(store, _secret_in(request), secret)
    set_cookie(request, response, "session", secret, _SIGNED_IN_S)
    return response


@router.post("/sign-out")
def sign_out(request: Request, store: TheStore) -> Response:
    """End the session in Redis, and then delete the browser's cookie.

    If Redis fails, the cookie is kept, so that the user can try to sign out again.
    """
    if secret := _secret_in(request):
        _replace_session(store, secret, None)
    response = go_to(request, "")
    set_cookie(request, response, "session", "", 0)
    return response


@router.get("/session", dependencies=[SIGNED_IN])
async def check_session() -> Response:
    """Return 204 if the session is still valid, and otherwise 401."""
    return Response(status_code=204)


def _secret_in(request: Request) -> str:
    return request.cookies.get(cookie_name(request, "session"), "")


def _replace_session(store: Store, old_secret: str, new_secret: str | None) -> None:
    start = partial(
        replace_session.start,
        store,
        old=_session_name(store.settings, old_secret),
        new=new_secret and _session_name(store.settings, new_secret),
        lasts_ms=1000 * _SIGNED_IN_S,
        most=MAX_SESSIONS,
    )
    # If Redis has a replica, wait for it to confirm the write, or a failover could undo a sign-out.
    InputWriter(store).confirmed(start, timeout_s=0)


def _session_name(settings: Settings, secret: str) -> str:
    """Return the name under which Redis stores a session: an HMAC of the session's secret.

    The cookie's secret cannot be derived from this name. The HMAC's key is the teaching token, so
    changing the token ends every session.
    """
    token = settings.teach_token.get_secret_value() if settings.teach_token else ""
    return hmac.new(token.encode(), secret.encode(), "sha256").hexdigest()

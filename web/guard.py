"""Refuse cross-site requests and oversized bodies, before they reach the application."""

import asyncio
from contextlib import AsyncExitStack

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smsfilter.config.network import names_loopback

MAX_BODY_BYTES = 2 * 2**20
# A request body of more than `_SMALL_BODY_BYTES` counts as large, and at most `_LARGE_BODIES` large
# bodies are read at once. A request with a single message is always below that size.
_SMALL_BODY_BYTES, _LARGE_BODIES = 128 * 1024, 16
_TOO_LARGE = f"the body is larger than {MAX_BODY_BYTES:,} bytes; a text is at most 16 KiB"
_OTHER_SITE = "requests from other sites are refused"
_OTHER_SITE_OR_PROXY = (
    f"{_OTHER_SITE}, and the Origin header does not match Host; a proxy must pass on the "
    "browser's Host (in nginx: proxy_set_header Host $http_host;)"
)
SECURITY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    ),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]

Headers = dict[str, str]


class Guard:
    """Middleware that checks a request's origin and size, and adds the security headers."""

    def __init__(self, app: ASGIApp, has_tokens: bool) -> None:
        self._app, self._has_tokens = app, has_tokens
        self._room = asyncio.Semaphore(_LARGE_BODIES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        received, turn = 0, AsyncExitStack()

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            before, received = received, received + len(message.get("body", b""))
            # When a body turns out to be large, wait until few enough other large bodies are being
            # read. Meanwhile the rest of the body stays in the sender's network buffers, not in
            # this process.
            if before <= _SMALL_BODY_BYTES < received:
                await turn.enter_async_context(self._room)
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        refusal = refusal_of(scope, headers_of(scope), self._has_tokens)
        app = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        async with turn:
            await app(scope, receive_within_limit, send_with_headers)


def headers_of(scope: Scope) -> Headers:
    """Return a request's headers. If a name is repeated, its first value wins, as in Starlette."""
    return {
        name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"][::-1]
    }


def refusal_of(scope: Scope, headers: Headers, has_tokens: bool) -> tuple[int, str] | None:
    """Return the HTTP status and error message if a request must be refused, and otherwise None."""
    if not (has_tokens or names_loopback(headers.get("host", ""))):
        return 403, "with no token set, the Host header must be localhost or a loopback address"
    if _is_from_another_site(headers) and not _follows_a_link(scope, headers):
        return 403, _OTHER_SITE if "sec-fetch-site" in headers else _OTHER_SITE_OR_PROXY
    if scope["method"] not in ("POST", "PUT"):
        return None
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if not scope["path"].startswith("/v1/"):
        # Any web site could post a form to the console, so a form is accepted only with a header
        # that says which site it came from.
        if "origin" not in headers and "sec-fetch-site" not in headers:
            return 403, "the console takes forms only from a browser; programs use /v1"
    elif kind != "application/json":
        return 415, "the Content-Type header must be application/json"
    return (413, _TOO_LARGE) if int(headers.get("content-length", 0)) > MAX_BODY_BYTES else None


def _follows_a_link(scope: Scope, headers: Headers) -> bool:
    """Return whether the request is a browser opening a console page.

    Such a request is allowed even if it comes from another site, as when the user follows a link in
    an alert or a chat. That is safe, because showing a page changes nothing.
    """
    is_a_page = scope["method"] == "GET" and not scope["path"].startswith(("/v1/", "/metrics"))
    return is_a_page and headers.get("sec-fetch-dest") == "document"


def _is_from_another_site(headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Over plain HTTP, browsers send Sec-Fetch-Site only to loopback addresses. When that header is
    # missing, compare Origin with Host instead.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")

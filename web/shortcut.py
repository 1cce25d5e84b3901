"""A short way to the one route that gateways call for every message."""

from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smsfilter.web.access import may_teach
from smsfilter.web.api import send_messages
from smsfilter.web.schemas import MessagesIn

_validate: Any = TypeAdapter(MessagesIn).validator.validate_python


class Shortcut:
    """Middleware that calls the route itself, since FastAPI's routing costs more than a verdict.

    A request that is not in order goes the usual way, which puts its error into words.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/v1/messages" or scope.get("method") != "POST":
            await self._app(scope, receive, send)
            return
        unread = [await receive()]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        app = await _response(Request(scope), unread[0]) or self._app
        await app(scope, receive_again, send)


async def _response(request: Request, first: Message) -> Response | None:
    if first.get("more_body"):
        return None
    try:
        teaches, body = await may_teach(request), _validate(json.decode(first.get("body", b"")))
    except (HTTPException, DecodeError, ValueError, RecursionError):
        return None
    with suppress(HTTPException):  # It raises one only before it has sent anything.
        return await send_messages(body, request, teaches)
    return None

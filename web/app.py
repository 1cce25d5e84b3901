"""Build the FastAPI application, and run it in a uvicorn server."""

import math
import socket
from importlib.metadata import version
from pathlib import Path
from threading import Semaphore

import uvicorn
from anyio import CapacityLimiter
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from msgspec import to_builtins
from starlette.exceptions import HTTPException

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.network import LISTEN_QUEUE, has_tokens
from smsfilter.producer.clients.async_client import GatewayClient
from smsfilter.producer.editors.campaigns import AmbiguousRulingError
from smsfilter.producer.exporter import Exporter
from smsfilter.producer.sms.decider import SmsDecider
from smsfilter.store.messages.entries import BadEntryError
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.server.connection import REDIS_ERRORS, Store
from smsfilter.web import api, customers_api, operator_api, policy_api, sms_api
from smsfilter.web.console import (
    campaigns,
    customers,
    data,
    messages,
    overview,
    policy,
    review,
    rules,
    sign_in,
)
from smsfilter.web.console.pages import error_page
from smsfilter.web.guard import Guard
from smsfilter.web.protocol import KEEP_ALIVE_S, ShortcutProtocol
from smsfilter.web.schemas import VARIANTS_A_PAGE, without_the_input
from smsfilter.web.shortcut import Shortcut

_STATIC = Path(__file__).parent / "static"
_MAX_PROBLEMS = 10
_GRACE_S, _MAX_PROBES = 5, 16


def create_app(store: Store) -> FastAPI:
    # FastAPI's documentation pages (/docs and /redoc) are turned off, because they load their
    # scripts from another host.
    app = FastAPI(title="smsfilter", version=version("smsfilter"), docs_url=None, redoc_url=None)
    app.state.store, app.state.exporter = store, Exporter(store)
    app.state.client = client = GatewayClient(settings=store.settings)
    app.state.decider = SmsDecider(client, app.state.exporter)
    # The monitoring routes have a thread limit of their own, so that a flood of requests to another
    # route cannot leave them without a thread.
    app.state.monitoring, app.state.probing = CapacityLimiter(8), Semaphore(_MAX_PROBES)
    app.add_middleware(Guard, has_tokens=has_tokens(store.settings))
    app.include_router(api.router)
    app.include_router(sms_api.router)
    app.include_router(operator_api.router)
    app.include_router(policy_api.router)
    app.include_router(customers_api.router)
    app.include_router(sign_in.router, include_in_schema=False)
    for pages in (overview, messages, review, campaigns, customers, rules, policy, data):
        app.include_router(pages.router, include_in_schema=False, dependencies=[sign_in.SIGNED_IN])
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (*REDIS_ERRORS, SmsFilterError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    """Turn an error into JSON for the API, or into a page for the console."""
    detail: object = str(error)
    more: dict[str, object] = {}
    headers, store = None, request.app.state.store
    if isinstance(error, RequestValidationError):
        status, detail = 422, [*map(without_the_input, error.errors()[:_MAX_PROBLEMS])]
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, AmbiguousRulingError):
        status, more = 409, {"variants": to_builtins(error.variants[:VARIANTS_A_PAGE])}
    elif isinstance(error, BadPolicyError | BadEntryError):
        status = 404 if isinstance(error, LookupError) else 422
    elif isinstance(error, SmsFilterError):
        status = 503
    else:
        store.disconnect()
        status, detail = 503, store.describe(error)
    if request.url.path.count("/") == 1 and request.url.path not in ("/metrics", "/readyz"):
        return error_page(request, status, detail)
    return JSONResponse({"detail": detail} | more, status, headers)


def run_server(store: Store, listener: socket.socket) -> None:
    """Serve the API and the console until SIGTERM or Ctrl-C."""
    app = create_app(store)

    class Protocol(ShortcutProtocol):
        shortcut = Shortcut(store.settings, app.state.client, app.state.exporter)

    config = uvicorn.Config(
        app,
        http=Protocol,
        log_level="warning",
        access_log=False,
        backlog=LISTEN_QUEUE,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=math.ceil(store.settings.deadline_s) + _GRACE_S,
    )
    uvicorn.Server(config).run([listener])

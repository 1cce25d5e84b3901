"""The application, and the server that runs it."""

import math
import socket
from importlib.metadata import version
from pathlib import Path

import uvicorn
from anyio import CapacityLimiter
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.network import LISTEN_QUEUE, has_tokens
from smsfilter.producer import AsyncClient
from smsfilter.producer.exporter import Exporter
from smsfilter.producer.sms.decider import SmsDecider
from smsfilter.store.connection import REDIS_ERRORS, Store
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.web import api, operator_api, policy_api
from smsfilter.web.guard import Guard
from smsfilter.web.protocol import KEEP_ALIVE_S, TimedProtocol
from smsfilter.web.schemas import without_the_input

_STATIC = Path(__file__).parent / "static"
_MAX_PROBLEMS = 10
_GRACE_S = 5


def create_app(store: Store) -> FastAPI:
    # FastAPI's own pages for the OpenAPI document load their scripts from another host.
    app = FastAPI(title="smsfilter", version=version("smsfilter"), docs_url=None, redoc_url=None)
    app.state.store, app.state.exporter = store, Exporter(store)
    app.state.client = client = AsyncClient(settings=store.settings)
    app.state.decider = SmsDecider(client, app.state.exporter, store.settings.deadline_s)
    # Each has threads of its own, so that a flood on one route cannot starve the others.
    app.state.monitoring, app.state.explaining = CapacityLimiter(8), CapacityLimiter(4)
    app.add_middleware(Guard, has_tokens=has_tokens(store.settings))
    app.include_router(api.router)
    app.include_router(operator_api.router)
    app.include_router(policy_api.router)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def dashboard() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse(
            {"detail": [*map(without_the_input, error.errors()[:_MAX_PROBLEMS])]}, 422
        )

    @app.exception_handler(BadPolicyError)
    async def bad_policy(_: Request, error: BadPolicyError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 404 if isinstance(error, LookupError) else 422)

    async def unavailable(_: Request, error: Exception) -> JSONResponse:
        if isinstance(error, SmsFilterError):
            return JSONResponse({"detail": str(error)}, 503)
        store.disconnect()
        return JSONResponse({"detail": store.describe(error)}, 503)

    for kind in (*REDIS_ERRORS, SmsFilterError):
        app.add_exception_handler(kind, unavailable)
    return app


def run_server(store: Store, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C."""
    config = uvicorn.Config(
        create_app(store),
        http=TimedProtocol,
        log_level="warning",
        access_log=False,
        backlog=LISTEN_QUEUE,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=math.ceil(store.settings.deadline_s) + _GRACE_S,
    )
    uvicorn.Server(config).run([listener])

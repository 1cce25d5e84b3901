"""Serve the SMPP proxy's HTTP endpoints, `/metrics` and `/healthz`."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from smsfilter.config.network import access_of, has_tokens, names_loopback
from smsfilter.config.settings import Settings
from smsfilter.producer.exporter import Exporter

_MAX_CALLERS = 32


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        # uvicorn must not install signal handlers, because the proxy handles signals itself.
        return nullcontext()


@asynccontextmanager
async def monitoring(
    settings: Settings, exporter: Exporter, listener: socket.socket
) -> AsyncIterator[None]:
    """Serve `/metrics` and `/healthz` while the context is open.

    The HTTP server runs on the event loop that relays PDUs, so the health check fails if that loop
    hangs.
    """

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    def metrics(request: Request) -> Response:
        if not (has_tokens(settings) or names_loopback(request.headers.get("host", ""))):
            return Response("with no token set, the Host header must name loopback", 403)
        if not access_of(settings, request.headers.get("authorization", "")):
            return Response("this needs a token", 401, {"WWW-Authenticate": "Bearer"})
        return Response(exporter.render(), media_type=CONTENT_TYPE_LATEST)

    config = uvicorn.Config(
        Starlette(routes=[Route("/healthz", health), Route("/metrics", metrics)]),
        log_level="error",
        lifespan="off",
        limit_concurrency=_MAX_CALLERS,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving

"""Extend uvicorn's HTTP protocol with request limits and a fast path for `POST /v1/messages`.

This is the only module that uses uvicorn's internals. Because it does, pyproject.toml sets an upper
limit on uvicorn's version.
"""

import asyncio
from functools import partial
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from smsfilter.web.guard import SECURITY_HEADERS
from smsfilter.web.shortcut import Shortcut

UPLOAD_S = 10
# An idle connection stays open for `KEEP_ALIVE_S` seconds. That is longer than load balancers' idle
# timeouts, so a load balancer never reuses a connection that this server is closing.
KEEP_ALIVE_S = 620
_MAX_HEAD_BYTES, _PIECE_BYTES = 64 * 1024, 16 * 1024
_REFUSAL = b"HTTP/1.1 %b\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
_JSON_HEADERS = b"".join(
    b"%b: %b\r\n" % header for header in [(b"content-type", b"application/json"), *SECURITY_HEADERS]
)


class TimedProtocol(HttpToolsProtocol):
    """Closes a connection whose request comes too slowly, or whose headers are too large."""

    _timer: asyncio.TimerHandle | None = None
    # `_head_bytes` counts the bytes received since the parser last finished a request's headers or
    # a chunk of its body. It is used to limit the size of the headers.
    _head_bytes = 0
    _is_in_request = _is_in_body = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(KEEP_ALIVE_S, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Feed received data to the parser in small pieces, and refuse headers that are too large.

        The headers' size is checked after each piece, so the limit holds even when all of the
        headers arrive in one read. The limit can be exceeded by up to one piece, though. That
        happens when a piece holds the end of one request and the start of the next: the parser does
        not report the boundary, so the second request's bytes in that piece go uncounted.
        """
        start = 0
        while start < len(data) and not self.transport.is_closing():
            piece = data[start : start + min(_PIECE_BYTES, _MAX_HEAD_BYTES - self._head_bytes)]
            start += len(piece)
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes >= _MAX_HEAD_BYTES and not self.transport.is_closing():
                self._refuse(b"431 Request Header Fields Too Large")
        # The upload timeout is started only if a request is still incomplete after this read. Most
        # requests arrive whole, and so need no timer.
        if self._is_in_request and not self._timer:
            self._timer = self.loop.call_later(UPLOAD_S, self._refuse, b"408 Request Timeout")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._stop_timer()
        self._is_in_request = True

    def on_headers_complete(self) -> None:
        self._head_bytes, self._is_in_body = 0, True
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._is_in_request, self._is_in_body = 0, False, False
        self._stop_timer()
        super().on_message_complete()

    def shutdown(self) -> None:
        """Close the connection for a server shutdown, without waiting for an incomplete request.

        Dropping such a request is safe, because it has had no effect yet.
        """
        if self._timer:
            self.transport.close()
        else:
            super().shutdown()

    def _refuse(self, status: bytes) -> None:
        if not (self._is_in_body and self.cycle.response_started):
            self.transport.write(_REFUSAL % status)
        self.transport.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


class ShortcutProtocol(TimedProtocol):
    """Tries the fast path (`Shortcut`) on each request before passing the request to FastAPI."""

    shortcut: ClassVar[Shortcut]
    # `_is_held` is true while the newest request is kept back until its whole body has arrived,
    # because the fast path (`Shortcut`) needs the whole body.
    _is_held = False

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        """Give a request to the fast path (`Shortcut`) if possible, and otherwise to FastAPI.

        uvicorn calls this method once the request's headers have arrived and all earlier requests
        on the connection are answered.
        """
        scope: Any = cycle.scope
        if not self.shortcut.is_for(scope) or cycle.waiting_for_100_continue:
            super()._start_asgi_task(cycle, app)
        elif cycle.more_body:
            self._is_held = True
        elif self.flow.write_paused or not self.shortcut.take(
            scope, cycle.body, partial(self._respond, cycle)
        ):
            super()._start_asgi_task(cycle, app)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        # If uvicorn has paused reading, the request's body is too large for uvicorn's buffer. The
        # fast path needs the whole body and would wait for ever. So hand the request to FastAPI,
        # which empties the buffer as it reads.
        if self._is_held and self.flow.read_paused:
            self._is_held = False
            super()._start_asgi_task(self.cycle, self.app)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if self._is_held:
            self._is_held = False
            self._start_asgi_task(self.cycle, self.app)

    def _respond(self, cycle: RequestResponseCycle, status: int, body: bytes) -> None:
        """Send a whole response in one write, and let uvicorn go on to the next request."""
        if self.transport.is_closing():
            return
        head = [STATUS_LINE[status], *[b"%b: %b\r\n" % one for one in cycle.default_headers]]
        head += _JSON_HEADERS, b"" if cycle.keep_alive else b"connection: close\r\n"
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (b"".join(head), len(body), body))
        cycle.response_started = cycle.response_complete = True
        if not cycle.keep_alive:
            self.transport.close()
        self.on_response_complete()

"""uvicorn's HTTP protocol, with limits on a request's time to arrive and on its headers' size."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

UPLOAD_S = 10
# Longer than load balancers keep a connection idle, or they would use one just as it is closed.
KEEP_ALIVE_S = 620
_MAX_HEAD_BYTES, _PIECE_BYTES = 64 * 1024, 16 * 1024
_REFUSAL = b"HTTP/1.1 %b\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class TimedProtocol(HttpToolsProtocol):
    """Closes a connection whose request comes too slowly, or whose headers are too large."""

    _timer: asyncio.TimerHandle | None = None
    _head_bytes = 0  # Bytes since the parser last gave a whole head, or a part of a body.
    _is_in_body = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(KEEP_ALIVE_S, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Parse in pieces, so that the limit holds even for a head that comes in a single read.

        The parser does not say where in a piece a request ends. So a head that follows another
        request in the same piece may exceed the limit by the rest of that piece.
        """
        start = 0
        while start < len(data) and not self.transport.is_closing():
            piece = data[start : start + min(_PIECE_BYTES, _MAX_HEAD_BYTES - self._head_bytes)]
            start += len(piece)
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes >= _MAX_HEAD_BYTES and not self.transport.is_closing():
                self._refuse(b"431 Request Header Fields Too Large")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._stop_timer()
        self._timer = self.loop.call_later(UPLOAD_S, self._refuse, b"408 Request Timeout")

    def on_headers_complete(self) -> None:
        self._head_bytes, self._is_in_body = 0, True
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._is_in_body = 0, False
        self._stop_timer()
        super().on_message_complete()

    def shutdown(self) -> None:
        """Do not wait for a request that has yet to arrive whole: nothing of it has been done."""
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

"""uvicorn's HTTP protocol, with limits on how long a request may take to arrive."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

UPLOAD_S = 10
# Longer than load balancers keep a connection idle, or they would use one just as it is closed.
KEEP_ALIVE_S = 620
_MAX_HEAD_BYTES = 64 * 1024
_REFUSAL = b"HTTP/1.1 %b\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class TimedProtocol(HttpToolsProtocol):
    """Closes a connection whose request comes too slowly, or has a head without end."""

    _timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None  # None unless a head is coming in.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(KEEP_ALIVE_S, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        was_in_head = self._head_bytes is not None
        super().data_received(data)
        if was_in_head and self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self._refuse(b"431 Request Header Fields Too Large")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._stop_timer()
        self._timer = self.loop.call_later(UPLOAD_S, self._refuse, b"408 Request Timeout")
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._stop_timer()
        super().on_message_complete()

    def shutdown(self) -> None:
        """Do not wait for a request that has yet to arrive whole: nothing of it has been done."""
        if self._timer:
            self.transport.close()
        else:
            super().shutdown()

    def _refuse(self, status: bytes) -> None:
        if self._head_bytes is not None or not self.cycle.response_started:
            self.transport.write(_REFUSAL % status)
        self.transport.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

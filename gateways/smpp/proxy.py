"""The proxy's process: it accepts clients, and finishes their messages when it is stopped."""

import asyncio
import signal
import socket
from contextlib import suppress

import structlog
from prometheus_client import Counter, Gauge

from smsfilter.config.network import LISTEN_QUEUE, HostAndPort
from smsfilter.gateways.smpp.lane import Peer
from smsfilter.gateways.smpp.monitoring import monitoring
from smsfilter.gateways.smpp.options import ProxyOptions
from smsfilter.gateways.smpp.session import Session, Shared
from smsfilter.producer import AsyncClient
from smsfilter.producer.exporter import Exporter
from smsfilter.producer.sms.decider import SmsDecider
from smsfilter.store.connection import Store

log = structlog.get_logger()

_CONNECT_S = 10
_GRACE_S = 10  # For responses, beyond the deadline for verdicts.
_CLOSING_S, _TICK_S = 3, 1


class Proxy:
    """Gives each client a session with the upstream."""

    def __init__(self, store: Store, options: ProxyOptions) -> None:
        self._settings, self._options, self._exporter = store.settings, options, Exporter(store)
        registry = self._exporter.registry
        decider = SmsDecider(
            AsyncClient(settings=store.settings), self._exporter, store.settings.deadline_s
        )
        outcomes = Counter(
            "smsfilter_smpp_messages",
            "PDUs that carry a message or a part of one, by what became of them.",
            ["direction", "outcome"],
            registry=registry,
        )
        self._shared = Shared(options, decider, outcomes)
        self._clients: dict[asyncio.Task[None] | None, Session | None] = {}
        self._turned_away = Counter(
            "smsfilter_smpp_turned_away",
            "Clients that got no session.",
            ["cause"],
            registry=registry,
        )
        for cause in ("upstream", "limit"):  # Or an alert would miss the first.
            self._turned_away.labels(cause)
        Gauge("smsfilter_smpp_connections", "Connected clients.", registry=registry).set_function(
            lambda: len(self._clients)
        )

    async def run(self, listener: socket.socket, for_metrics: socket.socket) -> None:
        """Serve until SIGTERM or Ctrl-C."""
        stop = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        address, tls = HostAndPort.of(listener), self._options.tls
        async with monitoring(self._settings, self._exporter, for_metrics):
            server = await asyncio.start_server(
                self._accept,
                sock=listener,
                backlog=LISTEN_QUEUE,
                ssl=tls,
                ssl_handshake_timeout=_CONNECT_S if tls else None,
            )
            log.info(
                "proxying",
                listen=str(address),
                upstream=str(self._options.upstream),
                metrics=f"http://{HostAndPort.of(for_metrics)}/metrics",
            )
            while not stop.is_set():
                self._shared.decider.long_messages.expire()
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _TICK_S)
            server.close()
            await self._finish()
        log.info("stopped")

    async def _finish(self) -> None:
        self._shared.is_stopping = True
        finishing = [session.finish() for session in self._clients.values() if session]
        try:
            await asyncio.wait_for(asyncio.gather(*finishing), self._settings.deadline_s + _GRACE_S)
        except TimeoutError:
            log.warning("some messages were never answered")
        if tasks := [*filter(None, self._clients)]:
            await asyncio.wait(tasks, timeout=_CLOSING_S)

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client, task = Peer(reader, writer), asyncio.current_task()
        try:
            if len(self._clients) >= self._options.max_connections:
                self._turn_away("limit", "there are --max-connections already")
                return
            self._clients[task] = None
            if upstream := await self._connect():
                session = self._clients[task] = Session(client, upstream, self._shared)
                cause = await session.run()
                log.info("closed", customer=session.customer, cause=cause)
        except asyncio.CancelledError:
            pass  # The process is ending, and asyncio would print a traceback.
        finally:
            self._clients.pop(task, None)
            client.abort()

    async def _connect(self) -> Peer | None:
        upstream, tls = self._options.upstream, self._options.upstream_tls
        try:
            async with asyncio.timeout(_CONNECT_S):
                return Peer(*await asyncio.open_connection(*upstream, ssl=tls))
        except OSError as error:
            self._turn_away("upstream", f"cannot reach {upstream}: {str(error) or 'timed out'}")
            return None

    def _turn_away(self, kind: str, cause: str) -> None:
        self._turned_away.labels(kind).inc()
        log.warning("turned a client away", cause=cause)

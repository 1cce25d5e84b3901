"""Run the SMPP proxy: accept clients, and on shutdown finish the messages that are in progress."""

import asyncio
import signal
import socket
from contextlib import suppress

import structlog
from prometheus_client import Counter, Gauge

from smsfilter.config.network import HostAndPort
from smsfilter.gateways.smpp.lane import Peer
from smsfilter.gateways.smpp.monitoring import monitoring
from smsfilter.gateways.smpp.options import ProxyOptions, why_unreachable
from smsfilter.gateways.smpp.session import GRACE_S, Session, Shared
from smsfilter.producer.clients.async_client import GatewayClient
from smsfilter.producer.exporter import Exporter
from smsfilter.producer.sms.decider import SmsDecider
from smsfilter.store.server.connection import Store

log = structlog.get_logger()

_CONNECT_S = 10
_CLOSING_S, _TICK_S = 3, 1


class Proxy:
    """Accepts SMPP clients, and connects each client to the upstream message centre."""

    def __init__(self, store: Store, options: ProxyOptions) -> None:
        self._settings, self._options, self._exporter = store.settings, options, Exporter(store)
        registry = self._exporter.registry
        self._client = GatewayClient(settings=store.settings)
        decider = SmsDecider(self._client, self._exporter)
        outcomes = Counter(
            "smsfilter_smpp_messages",
            "PDUs that carry a message or a part of one, by what became of them.",
            ["direction", "outcome"],
            registry=registry,
        )
        self._shared = Shared(options, decider, outcomes)
        self._clients: dict[asyncio.Task[None], Session | None] = {}
        self._turned_away = Counter(
            "smsfilter_smpp_turned_away",
            "Clients that got no session.",
            ["cause"],
            registry=registry,
        )
        # Export the count of rejected clients as 0 for each cause from the start. Otherwise a
        # Prometheus alert would miss the counter's first increase.
        for cause in ("upstream", "limit"):
            self._turned_away.labels(cause)
        Gauge("smsfilter_smpp_connections", "Connected clients.", registry=registry).set_function(
            lambda: len(self._clients)
        )

    async def run(self, listener: socket.socket, for_metrics: socket.socket) -> None:
        """Serve until SIGTERM or Ctrl-C."""
        stop = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        address = HostAndPort.of(listener)
        async with monitoring(self._settings, self._exporter, for_metrics):
            accepting = asyncio.create_task(self._accept(listener))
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
            accepting.cancel()
            await asyncio.wait([accepting])
            listener.close()
            await self._finish()
            await self._client.close()
        log.info("stopped")

    async def _finish(self) -> None:
        self._shared.is_stopping = True
        finishing = [session.finish() for session in self._clients.values() if session]
        try:
            await asyncio.wait_for(asyncio.gather(*finishing), self._settings.deadline_s + GRACE_S)
        except TimeoutError:
            log.warning("some messages were never answered")
        if tasks := [*self._clients]:
            await asyncio.wait(tasks, timeout=_CLOSING_S)

    async def _accept(self, listener: socket.socket) -> None:
        """Accept clients, up to the limit on connections.

        A client counts towards the limit even before its TLS handshake is done. asyncio's own
        server cannot count such clients, so this loop is used in its place.
        """
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                # `accept` most likely failed for lack of file descriptors, so pause and try again.
                self._turn_away("limit", str(error))
                await asyncio.sleep(_TICK_S)
                continue
            if len(self._clients) >= self._options.max_connections:
                self._turn_away("limit", "there are --max-connections already")
                connection.close()
            else:
                task = asyncio.create_task(self._serve(connection))
                self._clients[task] = None
                task.add_done_callback(self._clients.pop)

    async def _serve(self, connection: socket.socket) -> None:
        task, loop, tls = asyncio.current_task(), asyncio.get_running_loop(), self._options.tls
        assert task
        protocol = asyncio.StreamReaderProtocol(reader := asyncio.StreamReader())
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol,
                connection,
                ssl=tls,
                ssl_handshake_timeout=_CONNECT_S if tls else None,
            )
        except OSError as error:
            log.warning("a client's connection failed", cause=str(error))
            connection.close()
            return
        client = Peer(reader, asyncio.StreamWriter(transport, protocol, reader, loop))
        try:
            if upstream := await self._connect():
                session = self._clients[task] = Session(client, upstream, self._shared)
                cause = await session.run()
                log.info("closed", customer=session.customer, cause=cause)
        # Log only the exception's type, because the exception's text could quote a private SMS.
        except Exception as error:
            log.error("a session crashed", error=type(error).__name__)
        finally:
            client.abort()

    async def _connect(self) -> Peer | None:
        upstream, tls = self._options.upstream, self._options.upstream_tls
        try:
            async with asyncio.timeout(_CONNECT_S):
                return Peer(*await asyncio.open_connection(*upstream, ssl=tls))
        except OSError as error:
            self._turn_away("upstream", why_unreachable(upstream, error))
            return None

    def _turn_away(self, kind: str, cause: str) -> None:
        self._turned_away.labels(kind).inc()
        log.warning("turned a client away", cause=cause)

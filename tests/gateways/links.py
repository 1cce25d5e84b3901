"""A test SMPP client and a test SMS centre, on plain sockets, for both sides of the proxy."""

import socket
from contextlib import suppress
from threading import Thread

import httpx
import pdus
from prometheus_client.parser import text_string_to_metric_families


class Link:
    def __init__(self, connection):
        self.socket, self._buffer, self._read = connection, bytearray(), []
        connection.settimeout(30)

    def send(self, *raw):
        self.socket.sendall(b"".join(raw))

    def receive(self):
        """Return the next PDU, or None if the other side has closed the connection."""
        with suppress(ConnectionResetError):
            while not self._read and (data := self.socket.recv(2**16)):
                self._buffer += data
                self._read += pdus.split(self._buffer)
        return self._read.pop(0) if self._read else None

    def statuses(self, *raw):
        """Send the given PDUs, and return the status of each response, in the order sent."""
        self.send(*raw)
        got = {number: status for _, status, number in (pdus.header(self.receive()) for _ in raw)}
        return [got[pdus.header(one)[2]] for one in raw]

    def one_by_one(self, *raw):
        return [self.statuses(one)[0] for one in raw]


class Centre:
    """A fake SMS centre that records the PDUs it receives in `got`, and responds to each.

    A test can set `answers` to False in order to send the responses itself.
    """

    def __init__(self, cleanup, tls=None):
        self._cleanup, self._tls = cleanup, tls
        self._listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port, self.links, self.got, self.answers = (
            self._listener.getsockname()[1],
            [],
            [],
            True,
        )
        self.closed = 0
        Thread(target=self._accept, daemon=True).start()

    def connect(self, proxy, tls=None, bound=True):
        connection = socket.create_connection(("127.0.0.1", proxy.port))
        connection = tls.wrap_socket(connection, server_hostname="localhost") if tls else connection
        link = Link(self._cleanup.enter_context(connection))
        assert not bound or link.statuses(pdus.bind()) == [0]
        return link

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError), connection:
            link = Link(self._tls.wrap_socket(connection, True) if self._tls else connection)
            self.links.append(link)
            with link.socket:
                while raw := link.receive():
                    self.got.append(raw)
                    link.send(pdus.answer(raw) * self.answers)
        self.closed += 1


def outcomes(proxy):
    families = text_string_to_metric_families(httpx.get(proxy.metrics_url, trust_env=False).text)
    samples = (s for f in families for s in f.samples if s.name == "smsfilter_smpp_messages_total")
    return {" ".join(sample.labels.values()): sample.value for sample in samples}

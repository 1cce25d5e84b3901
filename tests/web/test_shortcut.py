"""The short way through `POST /v1/messages` must answer as the usual way does."""

import json
import signal
import socket
from http.client import parse_headers
from urllib.parse import urlsplit

from servers import WebProcess, wait_for
from support import HAM, SPAM

USUAL_WAY = b"Expect: 100-continue\r\n"  # The shortcut leaves such a request to the application.


def request(document, more_headers=b""):
    body = json.dumps(document).encode()
    head = b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return b"%b%bContent-Length: %d\r\n\r\n%b" % (head, more_headers, len(body), body)


def connect(url, cleanup):
    """Return a connection, and a file to read its replies from."""
    address = urlsplit(str(url))
    connection = cleanup.enter_context(socket.create_connection(("127.0.0.1", address.port), 30))
    return connection, cleanup.enter_context(connection.makefile("rb"))


def reply(replies):
    """Return the next reply's status, headers and document."""
    status, headers = int(replies.readline().split()[1]), parse_headers(replies)
    if status == 100:
        return reply(replies)
    assert headers["date"]
    del headers["date"]
    return status, dict(headers), json.loads(replies.read(int(headers["content-length"])))


def test_both_ways_give_the_same_reply(taught, cleanup):
    taught.worker().until_ready()
    connection, replies = connect(taught.serve(deadline_s=20).base_url, cleanup)
    for document, status in [
        ({"id": "a", "text": SPAM, "sender": "Shop", "unknown": 1}, 200),
        ({"id": "a", "text": HAM}, 409),
        ({"id": 7, "text": HAM, "sent_at": "2024-01-31T09:00:00", "label": "Ham"}, 200),
        ({"id": "b", "text": ""}, 200),
        ({"id": "c", "text": "cut \ud83d"}, 200),
        ([{"id": "a", "text": HAM}, {"id": "d", "text": HAM}], 200),
        ([{"id": "e", "text": HAM}, {"id": "a", "label": "ham"}], 200),
        ([], 200),
        ({"id": "a", "label": "ham"}, 422),
        ({"text": HAM, "label": "undo"}, 422),
        ({"text": HAM, "audit": "perhaps"}, 422),
    ]:
        connection.sendall(request(document))
        short = reply(replies)
        connection.sendall(request(document, USUAL_WAY))
        assert (short, short[0]) == (reply(replies), status), document


def test_pipelined_requests_are_answered_in_order_however_they_are_cut(taught, cleanup):
    taught.worker().until_ready()
    http = taught.serve(deadline_s=20)
    health = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    first, second = (request({"id": name, "text": HAM}) for name in "ab")
    sent = first + health + second + request({"id": "c", "text": HAM}, b"Connection: close\r\n")
    for size in (len(sent), 100, 7):
        connection, replies = connect(http.base_url, cleanup)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(sent), size):
            connection.sendall(sent[start : start + size])
        assert [reply(replies)[2].get("id") for _ in range(4)] == ["a", None, "b", "c"]
        assert replies.read() == b""
    assert "Traceback" not in (taught.folder / "serve.log").read_text()


def test_a_stop_waits_for_the_verdicts_that_are_due(taught, tmp_path, cleanup):
    worker = taught.worker().until_ready()
    web = cleanup.enter_context(
        WebProcess(tmp_path / "web.log", redis_url=taught.url, deadline_s=20)
    )
    (connection, replies), (idle, idle_replies) = (connect(web.url, cleanup) for _ in range(2))
    idle.sendall(request({"text": HAM}))
    reply(idle_replies)
    worker.process.send_signal(signal.SIGSTOP)
    connection.sendall(request({"text": SPAM}))
    wait_for(lambda: taught.metrics().backlog)
    web.process.terminate()
    assert idle_replies.read() == b""  # The stop has begun.
    worker.process.send_signal(signal.SIGCONT)
    assert (reply(replies)[2]["verdict"], web.process.wait(60)) == ("spam", 0)

"""Compare the accuracy and HTTP speed of smsfilter with those of Rspamd's Bayes classifier.

smsfilter runs as `smsfilter serve` with one worker, and both filters use the same durable Redis.
For accuracy, each filter scores and then learns every message of SMSSpamCollection. For speed, the
filters take turns to answer 50 callers, which each send one message per request.
"""

import asyncio
import json
import random
import tempfile
import time
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import corpora
import httptools
import psutil
import uvloop
from rspamd_server import Rspamd
from servers import Server, WebProcess, WorkerProcess
from sklearn.metrics import f1_score, precision_recall_curve
from tables import table

CALLERS, ROUNDS, REQUESTS = 50, 5, 10_000


def post(port, path, body):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse().read()
    connection.close()
    return reply


class Ours:
    path = "/v1/messages"

    def __init__(self, web, worker):
        self.port, self.processes = urlsplit(web.url).port, [web.process, worker.process]

    def body(self, text):
        return json.dumps({"text": text}).encode()

    def is_answer(self, reply):
        return b'"degraded":false' in reply

    def score_then_learn(self, text, is_spam):
        """Have smsfilter score a message and then learn its label.

        Return whether the message was blocked, and its probability of spam.
        """
        body = json.dumps({"text": text, "label": "spam" if is_spam else "ham"})
        answer = json.loads(post(self.port, self.path, body))
        return answer["verdict"] == "spam", answer["score"]


class Theirs:
    path = "/checkv2"

    def __init__(self, rspamd):
        self.port, self.processes = rspamd.port, [rspamd.process]
        self._learning_port = rspamd.learning_port

    def body(self, text):
        return f"Content-Type: text/plain; charset=utf-8\r\n\r\n{text}\r\n".encode()

    def is_answer(self, reply):
        return b'"action"' in reply

    def score_then_learn(self, text, is_spam):
        """Have Rspamd score a message and then learn its label.

        Return whether the message counts as blocked, and its probability of spam. The message
        counts as blocked at a probability of 0.9 or more, which is also smsfilter's threshold.
        """
        symbols = json.loads(post(self.port, self.path, self.body(text)))["symbols"]
        post(self._learning_port, "/learnspam" if is_spam else "/learnham", self.body(text))
        score = 0.5
        for name, symbol in symbols.items():
            # Rspamd answers BAYES_SPAM or BAYES_HAM, with a confidence in percent. Convert that to
            # a probability of spam by adding half of the confidence to 0.5, or subtracting it. For
            # example, 80% spam becomes 0.9, and 80% ham becomes 0.1.
            lead = float(symbol["options"][0].removesuffix("%")) / 200
            score += lead if name == "BAYES_SPAM" else -lead
        return score >= 0.9, score


def accuracy(peer, rows):
    """Have a filter score and then learn each row, and return three measures of its accuracy.

    The measures are the F1 of the filter's blocks, the number of ham messages that it blocked, and
    the F1 that its scores would give at the best possible threshold.
    """
    truth = [is_spam for _, is_spam in rows]
    blocked, scores = zip(*(peer.score_then_learn(*row) for row in rows), strict=True)
    blocked_ham = sum(one and not is_spam for one, is_spam in zip(blocked, truth, strict=True))
    precision, recall, _ = precision_recall_curve(truth, scores)
    best = max(2 * p * r / (p + r) for p, r in zip(precision, recall, strict=True) if r)
    return f1_score(truth, blocked), blocked_ham, float(best)


class Caller(asyncio.Protocol):
    """An HTTP connection that sends requests from a shared list, one at a time.

    The connection ends when the list is empty or when the server closes it.
    """

    def __init__(self, requests, replies):
        self._requests, self._replies = requests, replies
        self._parser, self._body = httptools.HttpResponseParser(self), b""
        self.closed = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self._transport = transport
        self._send()

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, body):
        self._body += body

    def on_message_complete(self):
        self._replies.append(self._body)
        self._body = b""
        if self._parser.should_keep_alive():
            self._send()
        else:
            self._transport.close()

    def connection_lost(self, _):
        self.closed.set_result(None)

    def _send(self):
        if self._requests:
            self._transport.write(self._requests.pop())
        else:
            self._transport.close()


async def send_all(port, requests):
    loop, replies = asyncio.get_running_loop(), []

    async def call():
        # Each caller reconnects until no request is left, because Rspamd closes the connection
        # after each reply.
        while requests:
            _, caller = await loop.create_connection(
                lambda: Caller(requests, replies), "127.0.0.1", port
            )
            await caller.closed

    await asyncio.gather(*(call() for _ in range(CALLERS)))
    return replies


def cpu_s(processes):
    parents = [psutil.Process(process.pid) for process in processes]
    family = [one for parent in parents for one in (parent, *parent.children(recursive=True))]
    return sum(sum(one.cpu_times()[:2]) for one in family)


def load(peer, server, rows):
    """Send one round of HTTP requests to a filter, and return five measurements.

    The first is the requests per second. The next three are the µs of CPU per request in the
    filter, in Redis and in this process. The last is the number of failed requests.
    """
    texts = cycle(text for text, _ in rows)
    bodies = [peer.body(f"{next(texts)} {random.getrandbits(32):08x}") for _ in range(REQUESTS)]
    head = f"POST {peer.path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    requests = [f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies]

    def clocks():
        own = time.process_time()
        return time.perf_counter(), cpu_s(peer.processes), cpu_s([server.process]), own

    before = clocks()
    replies = uvloop.run(send_all(peer.port, requests))
    wall, *used = (end - start for start, end in zip(before, clocks(), strict=True))
    failed = REQUESTS - sum(map(peer.is_answer, replies))
    return REQUESTS / wall, *(1e6 * seconds / REQUESTS for seconds in used), failed


def compare(peers, server):
    rows = corpora.load(corpora.SMS)
    table(
        "SMSSpamCollection, each message scored and then learned",
        ["F1 of blocks", "ham blocked", "F1 at the best threshold"],
        {name: accuracy(peer, rows) for name, peer in peers.items()},
    )
    rounds = [[load(peer, server, rows) for peer in peers.values()] for _ in range(ROUNDS)]
    results = {}
    for name, runs in zip(peers, zip(*rounds, strict=True), strict=True):
        *figures, failed = zip(*runs, strict=True)
        results[name] = [*(f"{median(values):,.0f}" for values in figures), sum(failed)]
    table(
        f"{CALLERS} callers, one message a request: the median of {ROUNDS} rounds",
        ["requests/s", "filter µs", "Redis µs", "callers µs", "errors or degraded"],
        results,
    )
    ratios = sorted(ours[0] / theirs[0] for ours, theirs in rounds)
    print(f"\nRatio: {median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        Rspamd(Path(folder), server.port) as rspamd,
        WorkerProcess(Path(folder) / "worker.log", redis_url=server.url) as worker,
        WebProcess(Path(folder) / "serve.log", redis_url=server.url) as web,
    ):
        compare({"smsfilter": Ours(web, worker.until_ready()), "Rspamd": Theirs(rspamd)}, server)

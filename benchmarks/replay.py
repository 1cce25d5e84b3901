"""Replay simulated traffic through a real worker and `serve`, with a reviewer who knows the truth.

Only the documented stream and HTTP contracts are used, so another version can be measured too.
"""

import json
import random
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import httpx
from servers import SMSFILTER, Server, WebProcess, WorkerProcess, wait_for

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
COUNTED_WITHIN_S = 2  # The docs promise campaigns' counts "within a second or so".


class Sent(NamedTuple):
    """A simulated message, and the truth about it."""

    at_ms: int  # From the start of the simulation.
    text: str
    sender: str
    is_spam: bool
    recipient: str = ""
    customer: str = ""
    kind: str = ""
    traits: tuple[str, ...] = ()  # Finer than the kind, for breaking results down.
    run: str = ""  # Names the template, scam or run of copies that the message belongs to.


class Judged(NamedTuple):
    """A message, and the fields of its published verdict."""

    sent: Sent
    verdict: dict[str, str]

    @property
    def is_blocked(self):
        return self.verdict["verdict"] == "spam"


class Reviewer(NamedTuple):
    """Answers the first questions of review at fixed intervals, and is sometimes wrong."""

    every_ms: int
    answers: int
    error_rate: float = 0
    seed: int = 0
    stops_when_done: bool = True  # Otherwise it also answers questions that do not matter.


class Answered(NamedTuple):
    """A question of review as it was asked, and the reviewer's answer."""

    at_ms: int
    question: dict
    label: str
    is_taken: bool  # False if it was refused for contradicting an earlier answer.


class Replayed(NamedTuple):
    """What a replay gave. A message's id is its index in `judged`."""

    judged: list[Judged]
    answered: list[Answered]
    metrics: dict  # At the end.


def replay(messages, reviewer, command=SMSFILTER, shadow_until_ms=0, each_minute=None):
    """Send messages that are in order of time to an empty model, and return what became of them.

    With `each_minute`, they are sent a minute at a time. After each minute that has any, it is
    called with that minute's end and the `Gateway`.
    """
    start_ms = int(1000 * time.time()) - 2 * DAY_MS
    turns, verdicts, answered = defaultdict(dict), {}, []
    for index, sent in enumerate(messages):
        fields = {name: getattr(sent, name) for name in ("text", "sender", "recipient", "customer")}
        fields = {name: value for name, value in fields.items() if value}
        turns[sent.at_ms // reviewer.every_ms][index] = fields | {"sent_at": start_ms + sent.at_ms}
    rng = random.Random(reviewer.seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        WorkerProcess(Path(folder, "w.log"), command=command, redis_url=server.url) as worker,
        WebProcess(Path(folder, "s.log"), command=command, redis_url=server.url) as web,
        httpx.Client(base_url=web.url, timeout=60, trust_env=False) as http,
    ):
        worker.until_ready()
        gateway = Gateway(server.redis, http)
        for turn in range(max(turns) + 1):
            at_ms = turn * reviewer.every_ms
            gateway.set_mode("shadow" if at_ms < shadow_until_ms else "block")
            step_ms = MINUTE_MS if each_minute else reviewer.every_ms
            for step, indexes in groupby(
                turns[turn], lambda at, ms=step_ms: messages[at].at_ms // ms
            ):
                verdicts |= gateway.send({index: turns[turn][index] for index in indexes})
                if each_minute:
                    each_minute((step + 1) * step_ms, gateway)
            questions = http.get("/v1/review").raise_for_status().json()
            if reviewer.stops_when_done:
                questions = [one for one in questions if one.get("matters", True)]
            for question in questions[: reviewer.answers]:
                is_wrong = rng.random() < reviewer.error_rate
                label = "spam" if messages[int(question["id"])].is_spam != is_wrong else "ham"
                is_taken = gateway.answer(question, label)
                answered.append(Answered(at_ms + reviewer.every_ms, question, label, is_taken))
            gateway.settle()
        metrics = http.get("/v1/metrics?history=0").json()
    judged = [Judged(sent, verdicts[at]) for at, sent in enumerate(messages)]
    return Replayed(judged, answered, metrics)


def blocked_share(judged):
    """Return the share of these messages that was blocked."""
    blocked = [one.is_blocked for one in judged]
    return sum(blocked) / len(blocked)


class Gateway:
    """Sends messages and answers to a running filter, and waits until they have taken effect."""

    def __init__(self, redis, http):
        self._redis, self._http = redis, http
        self._mode, self._last_read = "block", "0-0"
        self._newest_sent = {}  # By customer, of the messages that were last sent.

    def set_mode(self, mode):
        if mode != self._mode:
            self._http.put("/v1/policy/mode", json={"value": mode}).raise_for_status()
            self._mode = mode

    def send(self, entries):
        """Send entries, given by their ids, and return their verdicts by the same ids."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for index, fields in entries.items():
                pipeline.xadd("{sms}:in", {"id": index} | fields)
            pipeline.execute()
        self.settle()
        verdicts = {}
        for entry_id, verdict in self._redis.xrange("{sms}:verdicts", f"({self._last_read}"):
            self._last_read, verdicts[int(verdict["id"])] = entry_id, verdict
        assert verdicts.keys() == entries.keys(), "every message must get a verdict"
        self._newest_sent = {one.get("customer"): one["sent_at"] for one in entries.values()}
        newest = {
            verdicts[index]["campaign"]: fields["sent_at"]
            for index, fields in entries.items()
            if "campaign" in verdicts[index]
        }
        with suppress(TimeoutError):
            wait_for(lambda: not newest or self._are_counted(newest), COUNTED_WITHIN_S)
        return verdicts

    def answer(self, question, label):
        """Answer a question of review, and return False if it has another answer already."""
        sent_back = {key: question.get(key) for key in ("id", "audit", "drawn_before", "campaign")}
        response = self._http.post("/v1/review", json=sent_back | {"label": label})
        return response.status_code != 409 and response.raise_for_status().is_success

    def customers_needing_attention(self):
        """Return those of the customers that have just sent, once their messages are counted."""

        def are_counted():
            stored = self._redis.hmget("{sms}:customers", [*self._newest_sent])
            times = [json.loads(one or "{}").get("last_seen") for one in stored]
            return times == [*self._newest_sent.values()]

        wait_for(are_counted, pause_s=0.002)
        noticed = self._newest_sent.keys() & self._redis.zrange("{sms}:customers:noticed", 0, -1)
        return [self._http.get(f"/v1/customers/{name}").json() for name in noticed]

    def settle(self):
        wait_for(lambda: self._http.get("/v1/metrics?history=0").json()["backlog"] == 0)

    def _are_counted(self, newest):
        """Return whether each campaign has counted its message that was sent at the given time."""
        stored = self._redis.hmget("{sms}:campaigns", [*newest])
        return all(
            campaign and json.loads(campaign)["last_seen"] >= sent_at
            for campaign, sent_at in zip(stored, newest.values(), strict=True)
        )

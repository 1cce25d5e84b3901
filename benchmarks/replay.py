"""Send simulated traffic through a real worker, while a simulated reviewer answers over HTTP.

The reviewer knows each message's true label. Only the documented stream and HTTP contracts are
used, so another version of smsfilter can be measured too.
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
# After a batch has its verdicts, wait at most `COUNTED_WITHIN_S` seconds for the worker to add the
# batch to the campaigns' counts. The docs promise the counts "within a second or so".
COUNTED_WITHIN_S = 2


class Sent(NamedTuple):
    """A simulated message, with whether it really is spam and what kind of traffic it is."""

    # `at_ms` is when the message is sent, in ms from the start of the simulation.
    at_ms: int
    text: str
    sender: str
    is_spam: bool
    recipient: str = ""
    customer: str = ""
    kind: str = ""
    # `traits` are tags such as "burst" or "no link", by which results can be broken down.
    traits: tuple[str, ...] = ()
    # `run` is a name shared by all the messages made from one template, scam or phishing copy.
    run: str = ""


class Judged(NamedTuple):
    """A simulated message, with the fields of the verdict that the filter published for it."""

    sent: Sent
    verdict: dict[str, str]

    @property
    def is_blocked(self):
        return self.verdict["verdict"] == "spam"


class Reviewer(NamedTuple):
    """The settings of a simulated person who answers review questions.

    Every `every_ms`, the person answers up to `answers` questions. `error_rate` is the probability
    that an answer is wrong.
    """

    every_ms: int
    answers: int
    error_rate: float = 0
    seed: int = 0
    # The filter marks some review questions as unimportant. If `stops_when_done` is true, the
    # simulated reviewer skips those questions.
    stops_when_done: bool = True


class Answered(NamedTuple):
    """A review question as the filter asked it, with the simulated reviewer's answer."""

    at_ms: int
    question: dict
    label: str
    # `is_taken` is False if the filter refused the answer because it contradicts an earlier one.
    is_taken: bool


class Replayed(NamedTuple):
    """The results of a simulation: the messages with their verdicts, the answers and the metrics.

    A message's id is its index in `judged`.
    """

    judged: list[Judged]
    answered: list[Answered]
    # `metrics` is the reply of `GET /v1/metrics` at the end of the simulation.
    metrics: dict


def replay(messages, reviewer, command=SMSFILTER, shadow_until_ms=0, each_minute=None):
    """Send messages to a new worker with an empty model, and return the verdicts and answers.

    The messages must be in order of time. If the callback `each_minute` is given, the messages are
    sent one simulated minute at a time. After each minute that has messages, the callback gets the
    minute's end time in ms and the `Gateway`.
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
    """Return the share of the messages in `judged` that were blocked."""
    blocked = [one.is_blocked for one in judged]
    return sum(blocked) / len(blocked)


class Gateway:
    """A client that sends messages and review answers to a running filter.

    It can also wait until the filter has processed what was sent.
    """

    def __init__(self, redis, http):
        self._redis, self._http = redis, http
        self._mode, self._last_read = "block", "0-0"
        # `_newest_sent` maps each customer in the latest batch to the `sent_at` of its last
        # message.
        self._newest_sent = {}

    def set_mode(self, mode):
        if mode != self._mode:
            self._http.put("/v1/policy/mode", json={"value": mode}).raise_for_status()
            self._mode = mode

    def send(self, entries):
        """Send messages to the filter, and wait for their verdicts.

        `entries` maps each message's id to its fields. The result maps each id to its verdict.
        """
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
        """Answer a review question. Return False if the question already has a different answer."""
        sent_back = {key: question.get(key) for key in ("id", "audit", "drawn_before", "campaign")}
        response = self._http.post("/v1/review", json=sent_back | {"label": label})
        return response.status_code != 409 and response.raise_for_status().is_success

    def customers_needing_attention(self):
        """Return the details of the customers that have a notice (a warning of unusual traffic).

        Only customers with messages in the latest batch are checked. The method first waits until
        the worker has added that batch to the customers' counts.
        """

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
        """Return whether the campaigns' counts in Redis include the latest messages.

        `newest` maps each campaign's id to the `sent_at` of the last message sent in that campaign.
        """
        stored = self._redis.hmget("{sms}:campaigns", [*newest])
        return all(
            campaign and json.loads(campaign)["last_seen"] >= sent_at
            for campaign, sent_at in zip(stored, newest.values(), strict=True)
        )

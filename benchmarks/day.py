"""A simulated day through a real worker: the texts are real, their volumes and senders are not.

    python benchmarks/day.py [PATH OF ANOTHER VERSION'S smsfilter]

Half of the messages are copies of a corpus's ham, a fifth of its spam, and the rest are chat. The
model starts empty. After each hundredth of the day a reviewer answers the first three questions.
"""

import random
import re
import string
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import corpora
import httpx
from servers import SMSFILTER, Server, WebProcess, WorkerProcess, wait_for
from tables import table

MESSAGES, ROUNDS, ANSWERS_A_ROUND = 60_000, 100, 3
DAY_MS, HOUR_MS = 86_400_000, 3_600_000
CORPORA, SEEDS = ("exais", "chinese", "india", "turkish"), (1, 2, 3)


class Sent(NamedTuple):
    at_ms: int
    text: str
    sender: str
    is_spam: bool


def number(rng):
    return f"+4477{rng.randrange(10**8):08}"


def variant(text, rng):
    """The text with new digits and link paths."""

    def path(link):
        return link[1] + "".join(rng.choices(string.ascii_letters, k=len(link[2])))

    text = re.sub(r"(\w\.[a-z]{2,6}/)([!-~]+)", path, text)
    return re.sub(r"[0-9]", lambda _: rng.choice(string.digits), text)


def copies(texts, total, is_spam, rng):
    templates = rng.sample(texts, len(texts))
    pooled, bursting = (0.67, 0.8) if is_spam else (0.1, 0.15)
    senders = [
        [number(rng) for _ in range(40)]
        if rng.random() < pooled
        else ["".join(rng.choices(string.ascii_uppercase, k=7))]
        for _ in templates
    ]
    spans = [
        (rng.randrange(DAY_MS - HOUR_MS), HOUR_MS) if rng.random() < bursting else (0, DAY_MS)
        for _ in templates
    ]
    ranks = range(len(templates))
    for rank in rng.choices(ranks, [1 / (rank + 10) for rank in ranks], k=total):
        at_ms = spans[rank][0] + rng.randrange(spans[rank][1])
        yield Sent(at_ms, variant(templates[rank], rng), rng.choice(senders[rank]), is_spam)


def day(corpus, seed, total=MESSAGES):
    rng, rows = random.Random(seed), corpora.load(corpus)
    chat = [text for text, is_spam in corpora.load(corpora.SMS) if not is_spam]
    ham, spam = ([text for text, is_spam in rows if is_spam == side] for side in (False, True))
    chats = (rng.choice(chat) for _ in range(total * 3 // 10))
    return sorted(
        [
            *copies(ham, total // 2, False, rng),
            *copies(spam, total // 5, True, rng),
            *(Sent(rng.randrange(DAY_MS), text, number(rng), False) for text in chats),
        ]
    )


def run(messages, command=SMSFILTER):
    """Return the shares of the spam and of the ham that were blocked in the day's second half."""
    start_ms = int(1000 * time.time()) - 2 * DAY_MS
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        WorkerProcess(Path(folder, "w.log"), command=command, redis_url=server.url) as worker,
        WebProcess(Path(folder, "s.log"), command=command, redis_url=server.url) as web,
        httpx.Client(base_url=web.url, trust_env=False) as http,
    ):
        worker.until_ready()

        def settle():
            wait_for(lambda: http.get("/v1/metrics?history=0").json()["backlog"] == 0)

        for turn in range(ROUNDS):
            with server.redis.pipeline(transaction=False) as pipeline:
                for index, sent in enumerate(messages):
                    if sent.at_ms * ROUNDS // DAY_MS == turn:
                        fields = {"id": index, "text": sent.text, "sender": sent.sender}
                        pipeline.xadd("{sms}:in", fields | {"sent_at": start_ms + sent.at_ms})
                pipeline.execute()
            settle()
            for question in http.get("/v1/review").json()[:ANSWERS_A_ROUND]:
                label = "spam" if messages[int(question["id"])].is_spam else "ham"
                answer = {
                    name: question.get(name) for name in ("id", "audit", "drawn_before", "campaign")
                }
                http.post("/v1/review", json=answer | {"label": label}).raise_for_status()
            settle()
        verdicts = [verdict for _, verdict in server.redis.xrange("{sms}:verdicts")]
    late = [(messages[int(v["id"])], v["verdict"] == "spam") for v in verdicts]
    return tuple(
        sum(found) / len(found)
        for side in (True, False)
        if (found := [b for sent, b in late if sent.is_spam == side and 2 * sent.at_ms >= DAY_MS])
    )


if __name__ == "__main__":
    commands = {"this version": SMSFILTER} | {path: (path,) for path in sys.argv[1:]}
    cells = {
        f"{corpus}, {name}": [
            "{:.1%}, {:.2%}".format(*run(day(corpus, seed), command)) for seed in SEEDS
        ]
        for corpus in CORPORA
        for name, command in commands.items()
    }
    table("Spam and ham blocked", [f"seed {seed}" for seed in SEEDS], cells)

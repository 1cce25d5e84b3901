"""When people label only mistakes, the audit figures track the truth and the plain ones do not.

    python benchmarks/audit.py

A real worker learns SMSSpamCollection's first 200 rows and is sent the rest unlabelled. Users
report every wrong verdict, and a reviewer answers what `smsfilter review` would show.
"""

import random
import tempfile
from pathlib import Path

import corpora
from servers import Server, WorkerProcess, wait_for

from smsfilter.config.settings import Settings
from smsfilter.producer import Client, Message
from smsfilter.producer.review.picking import pick
from smsfilter.store.server.connection import Store

TAUGHT, REVIEWED = 200, 1000


def simulate(url, rows):
    client, rng = Client(url), random.Random(0)
    truth = {f"m{n}": "spam" if is_spam else "ham" for n, (_, is_spam) in enumerate(rows)}
    ids = list(truth)

    def send(messages):
        client.send_many(messages)
        wait_for(lambda: client.metrics().backlog == 0)

    send(Message(rows[n][0], ids[n], label=truth[ids[n]]) for n in range(TAUGHT))
    send(Message(rows[n][0], ids[n]) for n in range(TAUGHT, len(rows)))
    blocked = {name for name in ids[TAUGHT:] if client.verdict(name).verdict == "spam"}
    spam = {name for name in ids[TAUGHT:] if truth[name] == "spam"}

    send(Message(id=name, label=truth[name]) for name in sorted(blocked ^ spam))
    reported = client.metrics()
    store, seen = Store(Settings(redis_url=url)), set()
    while len(seen) < REVIEWED:
        candidates = pick(store, 20, rng, seen)
        seen |= {found.id for found in candidates}
        send(label for found in candidates for label in found.labelled(store, truth[found.id]))
    m = client.metrics()
    return {
        "truth": (len(blocked & spam) / len(blocked), len(blocked & spam) / len(spam)),
        "plain, mistakes only": (reported.precision, reported.recall),
        "plain, after the review": (m.precision, m.recall),
        "audit": (m.audit_precision, m.audit_recall),
    }


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        WorkerProcess(Path(folder, "worker.log"), redis_url=server.url),
    ):
        print(f"{'':24} precision  recall")
        for name, (precision, recall) in simulate(server.url, corpora.load(corpora.SMS)).items():
            print(f"{name:24} {precision:9.3f} {recall:7.3f}")

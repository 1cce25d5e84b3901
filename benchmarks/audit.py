"""Check that audits estimate precision and recall well when people label only the mistakes.

    python benchmarks/audit.py

A real worker learns the first rows of a corpus, and is sent the rest unlabelled. Every wrong
verdict then gets a correcting label. Next, this script draws many samples of fifty audits, and
checks whether each sample's confidence intervals contain the true precision and recall. Finally, it
labels one more sample as a reviewer would, and reads the estimates that the worker publishes.
"""

import random
import tempfile
import time
from pathlib import Path
from statistics import fmean

import corpora
from servers import Server, WorkerProcess, wait_for
from tables import table

from smsfilter.config.settings import Settings
from smsfilter.producer import Client, Message
from smsfilter.producer.review.audits import FIRST_AUDITS, draw_audits
from smsfilter.producer.review.labelling import Asked, answer
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.counts import read_blocked_share
from smsfilter.store.figures.shares import Confusion, quality_of
from smsfilter.store.server.connection import Store

TAUGHT, DRAWS = 200, 300
CORPORA = (corpora.SMS, "chinese", "exais")


def simulate(url, rows):
    """Measure how well audits estimate precision and recall on one corpus, and return table rows.

    There is one row for precision and one for recall. A row has the true value, the worker's
    estimate from all labels, and its estimate from 50 audits. The last two cells summarise many
    random samples of audits: how often a sample's confidence interval contained the true value, and
    the mean width of those intervals.
    """
    client, store = Client(url), Store(Settings(redis_url=url))
    truth = {f"m{n}": "spam" if is_spam else "ham" for n, (_, is_spam) in enumerate(rows)}
    ids = list(truth)

    def settle():
        wait_for(lambda: client.metrics().backlog == 0)
        # Wait for the worker to update the audit figures. The figures depend on the share of
        # messages that were blocked, and the worker rereads that share only once a second.
        time.sleep(1.2)

    def confusion(names):
        pairs = [(truth[name] == "spam", name in blocked) for name in names]
        return Confusion(*map(pairs.count, [(1, 1), (0, 1), (1, 0), (0, 0)]))

    def draw(seed):
        """Pick at least `FIRST_AUDITS` random messages to audit, and return those to ask about.

        A picked message that already has a label counts towards that number, but is not asked
        about.
        """
        audited, questions = 0, []
        for one in draw_audits(store, before, random.Random(seed), ()):
            questions.append(one)
            if (audited := audited + 1 + len(one.drawn_before)) >= FIRST_AUDITS:
                break
        return questions

    client.send_many(Message(rows[n][0], ids[n], label=truth[ids[n]]) for n in range(TAUGHT))
    client.send_many(Message(rows[n][0], ids[n]) for n in range(TAUGHT, len(rows)))
    settle()
    verdicts = [v for v in map(client.verdict, ids) if v.reason != "warm-up"]
    blocked = {one.id for one in verdicts if one.verdict == "spam"}
    wrong = (one.id for one in verdicts if (one.id in blocked) != (truth[one.id] == "spam"))
    client.send_many(Message(id=name, label=truth[name]) for name in wrong)
    settle()

    real, before = quality_of(confusion(one.id for one in verdicts)), client.metrics()
    share = read_blocked_share(store)
    draws = [
        quality_of(confusion(name for q in draw(seed) for name in (q.id, *q.drawn_before)), share)
        for seed in range(DRAWS)
    ]
    for question in draw(DRAWS):
        answer(store, InputWriter(store).send, Asked.of(question), truth[question.id], "benchmark")
    settle()
    after, found = client.metrics(), {}
    for name in ("precision", "recall"):
        true, estimates = getattr(real, name).value, [getattr(one, name) for one in draws]
        ends = [(one.low, one.high) for one in estimates if one.value is not None]
        own = [getattr(after, f"audit_{name}{end}") for end in ("", "_low", "_high")]
        found[name] = [
            f"{true:.3f}",
            f"{getattr(before, name):.3f}",
            "{:.3f} ({:.2f} to {:.2f})".format(*own),
            f"{sum(low <= true <= high for low, high in ends) / DRAWS:.0%}",
            f"{fmean(high - low for low, high in ends):.2f}",
        ]
    return found


if __name__ == "__main__":
    results = {}
    for corpus in CORPORA:
        with (
            tempfile.TemporaryDirectory() as folder,
            Server(folder) as server,
            WorkerProcess(Path(folder, "worker.log"), redis_url=server.url),
        ):
            found = simulate(server.url, corpora.load(corpus))
        results |= {f"{corpus}, {name}": row for name, row in found.items()}
    headings = ["truth", "all labels", "50 audits", "intervals that hold the truth", "mean width"]
    table(f"Audits, drawn {DRAWS} times", headings, results)

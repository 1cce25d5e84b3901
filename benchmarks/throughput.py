"""Compare the speed and memory of smsfilter's worker and model with Vowpal Wabbit and river.

Run it with `python benchmarks/throughput.py [PATH OF ANOTHER VERSION'S smsfilter]`.
"""

import re
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import corpora
import trials
from peers import River, VowpalWabbit
from rig import Rig, Run, peak_mb, warm_rig
from servers import SMSFILTER
from tables import table

from smsfilter.worker.model.classifier import SpamClassifier

RUNS = 5
RIVALS = (sys.executable, str(Path(__file__).with_name("rivals.py")))
# `WORKERS` gives the command that starts each worker, and how many messages it gets in one timed
# run. A run's messages are all queued beforehand, while the worker process is paused. A slower
# worker gets fewer messages, so that the runs take similar times.
WORKERS = {
    "smsfilter": (SMSFILTER, 60_000),
    "Vowpal Wabbit": ((*RIVALS, "vowpal-wabbit"), 60_000),
    "river": ((*RIVALS, "river"), 15_000),
    "ceiling: no model": ((*RIVALS, "ceiling"), 100_000),
}
LOADS = {
    "Unlabelled": partial(Rig.work_off, labelled=False, repeats=True),
    "No text twice, unlabelled": partial(Rig.work_off, labelled=False),
    "Labelled": partial(Rig.work_off, labelled=True, repeats=True),
    "The simulated day": Rig.work_off_a_day,
}


def workers():
    with ExitStack() as stack:
        rigs = {
            name: stack.enter_context(warm_rig(command)) for name, (command, _) in WORKERS.items()
        }
        for title, work_off in LOADS.items():
            runs = {name: [] for name in WORKERS}
            # The workers take turns, so that a period in which the machine is slow affects them
            # all.
            for _ in range(RUNS):
                for name, (_, total) in WORKERS.items():
                    runs[name].append(work_off(rigs[name], total))
            medians = {
                name: Run(*map(median, zip(*found, strict=True))) for name, found in runs.items()
            }
            rows = {
                name: [
                    f"{run.per_s:,.0f}",
                    f"{run.per_s / medians['Vowpal Wabbit'].per_s:.2f}",
                    f"{run.verdicts_per_s:,.0f}",
                    f"{run.verdicts_per_s / medians['Vowpal Wabbit'].verdicts_per_s:.2f}",
                    f"{run.worker_us:.1f}",
                    f"{run.server_us:.1f}",
                    f"{peak_mb(rigs[name].worker.process):.0f}",
                ]
                for name, run in medians.items()
            }
            table(
                title,
                [
                    "messages/s",
                    "× Vowpal Wabbit",
                    "to the last verdict",
                    "×",
                    "worker µs",
                    "server µs",
                    "peak MB",
                ],
                rows,
            )


def late_labels():
    with warm_rig() as rig:

        def script_calls():
            return rig.server.redis.info("commandstats")["cmdstat_evalsha"]["calls"]

        before, total = script_calls(), 30_000
        per_s = median(rig.work_off(total, labelled=True, late=True).per_s for _ in range(RUNS))
        calls = (script_calls() - before) * 1024 / (2 * total * RUNS)
    headings = ["messages/s", "script calls for 1,024 entries, the producer's included"]
    table("Each message followed by its label", headings, {"": [f"{per_s:,.0f}", f"{calls:.1f}"]})


def microseconds_each(work, count):
    def once():
        started_at = time.perf_counter()
        work()
        return 1e6 * (time.perf_counter() - started_at) / count

    return median(once() for _ in range(RUNS))


def in_process(rows):
    model, texts = trials.taught(rows * 2), trials.texts(rows)
    parts = [slice(start, start + 512) for start in range(0, len(rows), 512)]
    classifier = SpamClassifier()
    for row in rows * 2:
        classifier.learn_one(*row)
    works = {
        "smsfilter, batches of 512": (
            lambda: [model.assess(texts[part]) for part in parts],
            lambda: [trials.teach(model, rows[part]) for part in parts],
        ),
        "SpamClassifier, one at a time": (
            lambda: [classifier.predict_proba_one(text) for text in texts],
            lambda: [(classifier.predict_proba_one(r[0]), classifier.learn_one(*r)) for r in rows],
        ),
    }
    for name, peer in {"Vowpal Wabbit": VowpalWabbit(), "river": River()}.items():
        for row in rows:
            peer.learn(*row)
        works[name] = (
            lambda peer=peer: [peer.score(text) for text in texts],
            lambda peer=peer: [peer.score_and_learn(*row) for row in rows],
        )
    results = {
        name: [f"{microseconds_each(w, len(rows)):.1f}" for w in pair]
        for name, pair in works.items()
    }
    table("In process, µs a message", ["score", "score and learn"], results)


def by_length_and_script(rows):
    """Print the time to score texts of several lengths, and texts from each corpus.

    Plain texts and texts that need every cleaning step are timed separately. A longer text is more
    likely to need cleaning, so in a mix of both, the cost of cleaning would look like a cost of
    length.
    """
    model, total = trials.taught(rows), 20 * 16384
    words = " ".join(re.findall(r"[A-Za-z]{4,}", " ".join(trials.texts(rows)))) * 2
    lengths, costs = (256, 1024, 4096, 16384), {}
    for kind, start in {
        "plain words": "",
        "every repair": "𝐚 f.r.e.e pr1ze a[.]com 0909 879 0123 ",
    }.items():
        batches = (
            [start + words[at : at + n - len(start)] for at in range(0, total, n)] for n in lengths
        )
        costs[kind] = [
            f"{1000 * microseconds_each(partial(model.assess, texts), total):.0f}"
            for texts in batches
        ]
    table("Scoring by text length, ns a character", [f"{n:,}" for n in lengths], costs)

    costs = {}
    for name in corpora.STREAMS:
        texts = trials.texts(corpora.load(name))
        costs[name] = f"{microseconds_each(partial(model.assess, texts), len(texts)):.0f}"
    table("Scoring by corpus, µs a message", costs, {"": costs.values()})


if __name__ == "__main__":
    WORKERS |= {path: ((path,), 60_000) for path in sys.argv[1:]}
    workers()
    late_labels()
    in_process(corpora.load(corpora.SMS))
    by_length_and_script(corpora.load(corpora.SMS))

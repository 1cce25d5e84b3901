"""Send messages and labels while workers and Redis are killed and frozen; then check the books.

    python benchmarks/faults.py [--messages N] [--faults N] [--seed N] [--no-guard]

The seed fixes the traffic and the order of the faults. Where each one lands is up to the scheduler.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from threading import Event

import redis
import traffic
from servers import SMSFILTER, Server, WorkerProcess, wait_for
from sklearn import metrics as sk

from smsfilter.producer import Client
from smsfilter.store.lessons import ModelSettings
from smsfilter.store.log import decode_content
from smsfilter.worker.model.model import Model

WORKERS, BATCH, SECONDS_A_FAULT, TAKEOVER_S = 3, 200, 2.5, 1
SETTINGS = {"takeover_s": TAKEOVER_S, "snapshot_lessons": 5000}

# The same worker, with the check taken out that it still holds the entries that it commits.
WITHOUT_GUARD = (
    sys.executable,
    "-c",
    "from smsfilter.cli.main import main; from smsfilter.store import scripts\n"
    "read, guard = scripts._read, 'not holds_all(changes.entries)'\n"
    "scripts._read = lambda path: read(path).replace(guard, 'false'); main()",
)


def script(messages, seed):
    """Return the entries to send, each message's last label, and the number of labels."""
    rng, timed, truth = random.Random(seed), [], {}
    texts = traffic.endless(traffic.shipped_sample(), seed)
    for number, (text, is_spam) in zip(range(messages), texts, strict=False):
        right, wrong = ("spam", "ham") if is_spam != (rng.random() < 0.03) else ("ham", "spam")
        message, kind = {"id": f"m{number}", "text": text}, rng.random()
        late = (number + rng.randint(-300, 3000), {"id": message["id"], "label": right})
        if kind < 0.3:
            timed.append((number, message | {"label": right}))
        elif kind < 0.33:
            timed += [(number, message | {"label": wrong}), late]
        elif kind < 0.5:
            timed += [(number, message), late]
        else:
            timed.append((number, message))
        if kind < 0.5:
            truth[message["id"]] = right
        if kind > 0.99:  # A retry, and an entry that must become one dead letter.
            timed += [(number + 500, message), (number, {"id": f"bad{number}"})]
    entries = [entry for _, entry in sorted(timed, key=lambda pair: pair[0])]
    return entries, truth, sum("label" in entry for entry in entries)


def produce(server, entries, seconds):
    """As a foreign client would: plain XADDs, sent again whenever a reply is lost."""
    for start in range(0, len(entries), BATCH):
        due_at = time.monotonic() + seconds * BATCH / len(entries)

        def send(batch=entries[start : start + BATCH]):
            pipeline = server.redis.pipeline()
            for entry in batch:
                pipeline.xadd("{sms}:in", entry)
            return pipeline.execute()

        wait_for(send)
        time.sleep(max(0, due_at - time.monotonic()))


def copy_log(port, done):
    """The workers trim the log, and a clean replay needs all of it."""
    client, copy, last = redis.Redis("127.0.0.1", port, protocol=2), [], "0"
    while True:
        is_last_look = done.is_set()
        [reply] = wait_for(lambda last=last: [client.xread({"{sms}:log": last}, block=100)])
        for last, fields in reply[0][1] if reply else []:  # noqa: B007
            copy.append(decode_content(fields[b"version"].decode(), fields[b"content"]))
        if is_last_look and not reply:
            return copy


def stop_while_busy(server, worker, pause_s):
    """Freeze it at a moment when it holds entries, if that comes within a few seconds.

    With a pause, that is mostly one that was waiting for entries, and has yet to see them.
    """
    deadline = time.monotonic() + 3
    while True:
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(pause_s)
        holders = wait_for(lambda: server.redis.xpending("{sms}:in", "workers"))["consumers"]
        is_busy = any(f"-{worker.process.pid}-" in holder["name"] for holder in holders)
        if is_busy or time.monotonic() > deadline:
            return
        worker.process.send_signal(signal.SIGCONT)
        time.sleep(0.002)


def inflict(faults, server, workers, start_worker, rng):
    pauses_s = {"kill": cycle([0, 0.2]), "freeze": cycle([0.2, 0.2, 0])}
    for fault in faults:
        due_at = time.monotonic() + SECONDS_A_FAULT
        index = rng.randrange(WORKERS)
        if fault == "kill Redis":
            server.kill()
            server.start()
        else:
            stop_while_busy(server, workers[index].until_ready(), next(pauses_s[fault]))
        if fault == "kill":
            workers[index].kill()
            workers[index] = start_worker()
        elif fault == "freeze":
            time.sleep(2 * TAKEOVER_S)
            workers[index].process.send_signal(signal.SIGCONT)
        time.sleep(max(0, due_at - time.monotonic()))


def check(server, metrics, log, checksums, truth, labels, messages):
    """Return each check's name, with whether it held."""

    def stream(name):
        return [fields for _, fields in server.redis.xrange(f"{{sms}}:{name}")]

    sent, verdicts = stream("in"), stream("verdicts")
    copies = sum("text" in entry for entry in sent)
    bad = sum(entry["id"].startswith("bad") for entry in sent)

    model, lessons = (
        Model(ModelSettings()),
        [step for entry in log[1:] for step in entry.steps if step.label],
    )
    for start in range(0, len(lessons), 1000):
        model.learn(lessons[start : start + 1000])

    by_id = {verdict["id"]: verdict for verdict in verdicts}
    in_order = dict.fromkeys(lesson.id for lesson in lessons)
    window = [by_id[name] for name in in_order if "reason" not in by_id[name]][-1000:]
    is_spam = [truth[verdict["id"]] == "spam" for verdict in window]
    counts = sk.confusion_matrix(is_spam, [verdict["verdict"] == "spam" for verdict in window])
    auc = sk.roc_auc_score(is_spam, [float(verdict["score"]) for verdict in window])
    return {
        "one verdict for each id": Counter(verdict["id"] for verdict in verdicts)
        == {f"m{number}": 1 for number in range(messages)},
        "one dead letter for each bad entry": len(stream("dead")) == metrics.dead == bad,
        "learned equals the labels sent": metrics.learned == labels,
        "totals equal a recount": (metrics.scored, metrics.duplicates)
        == (messages, copies - messages),
        "the window equals a recount": [metrics.tn, metrics.fp, metrics.fn, metrics.tp]
        == counts.ravel().tolist()
        and abs(metrics.auc - auc) < 1e-12,
        "every worker's model equals a clean replay": checksums == [model.checksum()] * WORKERS,
    }


def run(messages, faults, redis_kills, seed=0, guard=True):
    rng = random.Random(seed)
    plan = [("freeze", "kill")[number % 2] for number in range(faults)] + [
        "kill Redis"
    ] * redis_kills
    rng.shuffle(plan)
    entries, truth, labels = script(messages, seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Server(folder))
        # A second group that reads nothing keeps the input whole for the recount.
        server.redis.xgroup_create("{sms}:in", "recount", "0", mkstream=True)

        def start_worker():
            log = folder / f"{time.monotonic_ns()}.log"
            command = SMSFILTER if guard else WITHOUT_GUARD
            return stack.enter_context(
                WorkerProcess(log, command=command, redis_url=server.url, **SETTINGS)
            )

        workers = [start_worker().until_ready() for _ in range(WORKERS)]
        pool, done = stack.enter_context(ThreadPoolExecutor()), Event()
        stack.callback(done.set)
        log = pool.submit(copy_log, server.port, done)
        producer = pool.submit(produce, server, entries, 1.2 * SECONDS_A_FAULT * len(plan))
        inflict(plan, server, workers, start_worker, rng)
        producer.result()

        client = Client(server.url)
        wait_for(lambda: client.metrics().backlog == 0)
        time.sleep(3)  # An idle worker looks at the log twice a second.
        for worker in workers:
            worker.until_ready().stop()
        done.set()
        checksums = [worker.events("stopped")[0]["checksum"] for worker in workers]
        return check(server, client.metrics(), log.result(), checksums, truth, labels, messages)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"messages": 200_000, "faults": 60, "redis-kills": 3, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-guard", dest="guard", action="store_false")
    results = run(**vars(parser.parse_args()))
    for name, held in results.items():
        print("ok    " if held else "FAILED", name)
    sys.exit(not all(results.values()))

"""Check that nothing is lost or counted twice while workers and Redis servers fail.

    python benchmarks/faults.py [--messages N] [--kills N] ... [--seed N] [--no-guard]

The script sends messages, labels, rulings, reports and rules while it causes the faults. Redis is a
primary with two replicas, watched by three Sentinels. A Redis server and a worker can fail at the
same time. The seed fixes the traffic and the order of the faults, but their exact timing varies
between runs.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, groupby
from pathlib import Path
from threading import Event

import redis
import traffic
from fault_operator import Operator
from servers import SMSFILTER, Watched, WorkerProcess, wait_for
from sklearn import metrics as sk

from smsfilter.config.settings import Settings
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.learning.lessons import Lesson, Lessons, ModelSettings, Regraded, Reset
from smsfilter.store.learning.log import decode_content
from smsfilter.store.messages.entries import WARM_UP, Entry
from smsfilter.store.messages.records import read_records
from smsfilter.store.server.connection import Store
from smsfilter.worker.learning.replica import Outcome, Replica
from smsfilter.worker.policy.steps import Steps
from smsfilter.worker.snapshots import restore

FAULTS = {"kills": 440, "freezes": 440, "restarts": 40, "planned": 40, "unplanned": 40}
WORKERS, BATCH = 3, 25
SETTINGS = {"takeover_s": 1, "snapshot_lessons": 5000}

# `WITHOUT_GUARD` is the command for a deliberately broken worker, used by `--no-guard`. That worker
# commits its entries without checking whether another worker has taken them over. An entry can then
# be counted twice, so the fault test should fail.
WITHOUT_GUARD = (
    sys.executable,
    "-c",
    "from smsfilter.cli.main import main; from smsfilter.store import scripts\n"
    "read, guard = scripts._read, 'not held[id]'\n"
    "scripts._read = lambda path: read(path).replace(guard, 'false'); main()",
)


def script(messages, seed, operator):
    """Plan the fault test's traffic, and return its actions and the expected labels.

    The actions are in order, and each is an entry to send or a function to call. The expected
    labels map each labelled message's id to the last label that is sent for it.
    """
    rng, timed, truth = random.Random(seed), [*operator.timed], {}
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
        # For 1% of the messages, also send a duplicate later, as a retry would. Also send an
        # invalid entry, which must become exactly one dead letter.
        if kind > 0.99:
            timed += [(number + 500, message), (number, {"id": f"bad{number}"})]
    return [entry for _, entry in sorted(timed, key=lambda pair: pair[0])], truth


def produce(store, entries, faults_left, faults):
    """Send the entries with smsfilter's own producer, and call the functions that are among them.

    The sending is paced to end at about the same time as the last worker fault.
    """
    sender, started_at = InputWriter(store), time.monotonic()
    for start in range(0, len(entries), BATCH):
        for are_commands, run in groupby(entries[start : start + BATCH], callable):
            if are_commands:
                for command in run:
                    command(store)
            else:
                sender.send([Entry(**entry) for entry in run])
        seconds_a_fault = (time.monotonic() - started_at + 2) / (faults - len(faults_left) + 1)
        time.sleep(min(1, seconds_a_fault * len(faults_left) * BATCH / (len(entries) - start)))


def copy_log(store, done):
    """Keep copying the log of lessons until `done` is set, and return all of its entries in order.

    The log cannot just be read at the end, because the workers trim it. A failover can lose the
    newest entries after they were copied. Those entries are left out of the result.
    """
    by_chain, after = {}, "-"
    while True:
        is_last_look = done.wait(0.2)
        try:
            store.disconnect()
            page = store.redis.xrange("{sms}:log", "-" if is_last_look else after)
        except redis.RedisError:
            if is_last_look:
                raise
            continue
        # A page of the log normally starts with the last entry that was already copied. If the page
        # starts otherwise, a failover has lost that entry, so read the whole log again next time.
        follows = after == "-" or (page and page[0][1][b"chain"] in by_chain)
        by_chain |= {fields[b"chain"]: fields for _, fields in page}
        after = page[-1][0] if follows and page else "-"
        if is_last_look:
            break
    log, entry = [], by_chain.get(store.redis.hget("{sms}:log:state", "chain"))
    while entry:
        log.append(decode_content(entry[b"version"].decode(), entry[b"content"]))
        entry = by_chain.get(entry[b"previous"])
    assert isinstance(log[-1], Reset), "the workers trimmed the log before it was copied"
    return log[::-1]


def holds_entries(watched, worker):
    holders = wait_for(lambda: watched.redis.xpending("{sms}:in", "workers"))["consumers"]
    return any(f"-{worker.process.pid}-" in holder["name"] for holder in holders)


def stop_while_busy(watched, worker, pause_s):
    """Freeze a worker with SIGSTOP, if possible at a moment when it holds unacknowledged entries.

    Each try freezes the worker, waits `pause_s`, and resumes the worker if it holds no entries. The
    wait helps when the worker was frozen during a blocking read, because Redis can still deliver
    entries to it. After a second of tries, the worker is left frozen anyway. Return whether it
    holds entries.
    """
    deadline = time.monotonic() + 1
    while True:
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(pause_s)
        if (is_busy := holds_entries(watched, worker)) or time.monotonic() > deadline:
            return is_busy
        worker.process.send_signal(signal.SIGCONT)
        time.sleep(0.002)


def harm_workers(faults, watched, workers, start_worker, rng):
    """Kill or freeze a random worker for each item of `faults`, and remove the item when done.

    Return how many of the faults hit a worker that held unacknowledged entries.
    """
    pauses_s, hits = cycle([0.3, 0.3, 0]), 0
    while faults:
        ready = wait_for(lambda: [n for n, w in enumerate(workers) if w.events("ready")], 300)
        worker = workers[index := rng.choice(ready)]
        assert worker.process.poll() is None, worker.log.read_text()
        hits += stop_while_busy(watched, worker, next(pauses_s))
        if faults[-1] == "kills":
            worker.kill()
            workers[index] = start_worker()
        else:
            # The frozen worker is resumed once another worker has taken over its entries, or after
            # 10 seconds.
            with suppress(TimeoutError):
                wait_for(lambda worker=worker: not holds_entries(watched, worker), 10)
            worker.process.send_signal(signal.SIGCONT)
        faults.pop()
    return hits


def harm_servers(faults, watched, others_left, rng):
    """Cause the Redis restarts and failovers in `faults`, spread evenly among the worker faults.

    `others_left` lists the worker faults that are still to come. Another thread shortens that list.
    """
    others = len(others_left)
    for number, fault in enumerate(faults):
        due_at = others * (1 - (number + 0.5) / len(faults))
        wait_for(lambda due_at=due_at: len(others_left) <= due_at, 600)
        old = watched.primary
        if fault == "planned":
            watched.fail_over(rng.randrange(len(watched.sentinels)))
        else:
            old.kill()
            if fault == "unplanned":
                wait_for(lambda old=old: watched.primary is not old, 120)
            old.start()
        watched.until_settled()
        print(f"{number + 1} of {len(faults)} servers' faults done", file=sys.stderr)


def probe_each(workers, store, operator):
    """Have each worker in turn give verdicts to messages that test the rulings and rules.

    The other workers are frozen meanwhile, so that they cannot take those messages.
    """
    for number, worker in enumerate(workers):
        others = [other.process for other in workers if other is not worker]
        for process in others:
            process.send_signal(signal.SIGSTOP)
        probes = [Entry(**probe) for probe in operator.probes(number)]
        InputWriter(store).send(probes)
        ids = [probe.id for probe in probes]
        wait_for(lambda ids=ids: all(one and one.verdict for one in read_records(store, ids)))
        for process in others:
            process.send_signal(signal.SIGCONT)


def graded(lessons, verdicts):
    """Work out from the lessons which 1,000 messages the rolling figures should be based on.

    Return a dict from the id of each of those messages to its latest label.
    """
    window, labelled = {}, set()
    for lesson in lessons:
        if lesson.label == "undo":
            window.pop(lesson.id, None)
            labelled.discard(lesson.id)
        elif verdicts[lesson.id].get("reason") != WARM_UP:
            if lesson.id in window or lesson.id not in labelled:
                window[lesson.id] = lesson.label
            labelled.add(lesson.id)
            if len(window) > 1000:
                del window[next(iter(window))]
    return window


def misgraded(replay, lessons, verdicts):
    """Print and return the ids of labelled messages that were graded against the wrong verdict.

    `replay` is a copy of a worker's state, built by applying the whole log of lessons. It graded
    each label against a verdict and a score, which must be those that the workers published for
    that message.
    """
    grades = {key: (verdict, score) for key, _, verdict, score in replay.grader.window.contents()}
    wrong = []
    for lesson in {lesson.id: lesson for lesson in lessons}.values():
        published = verdicts[lesson.id]
        is_graded = lesson.label != "undo" and published.get("reason") != WARM_UP
        due = (published["verdict"], float(published["score"])) if is_graded else None
        if grades.get(lesson.key) != due:
            print(f"misgraded as {grades.get(lesson.key)}: {published}, {lesson}", file=sys.stderr)
            wrong.append(lesson.id)
    return wrong


def without_records(store, ids, sent, verdicts):
    """Return the ids that have no record in Redis, and print their input entries and verdicts."""
    ids = sorted(ids)
    missing = [name for name, one in zip(ids, read_records(store, ids), strict=True) if not one]
    for name in missing:
        entries = [entry for entry in sent if entry["id"] == name]
        print(f"no record of {name}: input {entries}, {verdicts.get(name)}", file=sys.stderr)
    return missing


def check(server, store, log, checksums, entries, truth, operator):
    """Check what Redis and the workers hold after the faults against what was sent.

    Return a dict from each check's name to whether it passed.
    """

    def stream(name):
        found = server.redis.xrange(f"{{sms}}:{name}")
        return [fields | {"entry": entry_id} for entry_id, fields in found]

    sent, verdicts, metrics = stream("in"), stream("verdicts"), read_metrics(store)
    copies = sum("text" in entry and "reporter" not in entry for entry in sent)
    bad = sum(entry["id"].startswith("bad") for entry in sent)
    entries = [one for one in entries if not (callable(one) or {"reporter", "scope"} & {*one})]
    messages = {entry["id"] for entry in entries if "text" in entry} | {*operator.probed}

    replay, lessons = Replica(restore.empty(ModelSettings())), []
    replay.grader.resize(len(sent))
    for entry in log:
        if isinstance(entry, Regraded):
            replay.grader.regrade(entry.verdicts)
        elif isinstance(entry, Lessons):
            replay.learn(Steps.of(entry.steps), entry.policy, Outcome(position=0, total=0))
            lessons += [step for step in entry.steps if isinstance(step, Lesson)]
    of_rulings = [lesson for lesson in lessons if lesson.late and lesson.id not in truth]
    labels = sum("label" in entry for entry in entries) + operator.lessons_from_reports
    labels += sum(lesson.label != "undo" for lesson in of_rulings)

    by_id = {verdict["id"]: verdict for verdict in verdicts}
    last_labels = graded(lessons, by_id)
    window = [by_id[name] for name in last_labels]
    is_spam = [truth.get(name, label) == "spam" for name, label in last_labels.items()]
    counts = sk.confusion_matrix(is_spam, [verdict["verdict"] == "spam" for verdict in window])
    auc = sk.roc_auc_score(is_spam, [float(verdict["score"]) for verdict in window])
    return {
        "the input has each message that was sent": messages
        <= {entry["id"] for entry in sent if "text" in entry},
        "one record for each id": not without_records(store, messages, sent, by_id),
        "one verdict for each id": Counter(verdict["id"] for verdict in verdicts)
        == dict.fromkeys(messages, 1),
        "one dead letter for each bad entry": len(stream("dead")) == metrics.dead == bad,
        "nothing counted as lost": metrics.lost == 0,
        "learned equals the labels sent": metrics.learned == labels,
        "totals equal a recount": (metrics.scored, metrics.duplicates)
        == (len(messages), copies - len(messages)),
        "every label in the log grades its published verdict": not misgraded(
            replay, lessons, by_id
        ),
        "the window equals a recount": [metrics.tn, metrics.fp, metrics.fn, metrics.tp]
        == counts.ravel().tolist()
        and abs(metrics.auc - auc) < 1e-12,
        "every worker's model equals a clean replay": checksums
        == [replay.model.checksum()] * WORKERS,
        **operator.check(store, sent, by_id, of_rulings),
    }


def run(messages, seed=0, guard=True, **faults):
    """Run the whole fault test, and return its results and a count of faults on busy workers.

    The results map each check's name to whether it passed. The count is of the kills and freezes
    that hit a worker while it held unacknowledged entries.
    """
    rng = random.Random(seed)
    plan = [*Counter(faults).elements()]
    rng.shuffle(plan)
    of_workers = [fault for fault in plan if fault in ("kills", "freezes")]
    of_servers = [fault for fault in plan if fault not in ("kills", "freezes")]
    operator = Operator(messages, seed)
    entries, truth = script(messages, seed, operator)
    with ExitStack() as stack:
        pool, done = stack.enter_context(ThreadPoolExecutor()), Event()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        watched = stack.enter_context(Watched(folder))
        stack.callback(done.set)
        stack.callback(of_workers.clear)
        # A second consumer group, which never reads, stops the workers from trimming the input
        # stream. The final checks need the whole stream to recount the totals.
        watched.redis.xgroup_create("{sms}:in", "recount", "0", mkstream=True)
        settings = Settings(redis_url=watched.url, send_timeout_s=120, max_backlog=10**8)

        def start_worker():
            log = folder / f"{time.monotonic_ns()}.log"
            command = SMSFILTER if guard else WITHOUT_GUARD
            return stack.enter_context(
                WorkerProcess(log, command=command, redis_url=watched.url, **SETTINGS)
            )

        workers = [start_worker().until_ready() for _ in range(WORKERS)]
        log = pool.submit(copy_log, Store(settings), done)
        producer = pool.submit(produce, Store(settings), entries, of_workers, len(of_workers))
        servers = pool.submit(harm_servers, of_servers, watched, of_workers, random.Random(seed))
        hits = harm_workers(of_workers, watched, workers, start_worker, rng)
        servers.result()
        producer.result()

        store = Store(settings)
        wait_for(lambda: read_metrics(store).backlog == 0, 300)
        for worker in workers:
            worker.until_ready()
        probe_each(workers, store, operator)
        # Give every worker time to apply the end of the log before it is stopped. An idle worker
        # reads the log only once a second.
        time.sleep(3)
        for worker in workers:
            worker.stop()
        done.set()
        checksums = [worker.events("stopped")[0]["checksum"] for worker in workers]
        return check(watched, store, log.result(), checksums, entries, truth, operator), hits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"messages": 150_000, **FAULTS, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-guard", dest="guard", action="store_false")
    results, hits = run(**vars(parser.parse_args()))
    print(f"{hits} kills and freezes hit a worker that held entries")
    for name, held in results.items():
        print("ok    " if held else "FAILED", name)
    sys.exit(not all(results.values()))

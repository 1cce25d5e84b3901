"""Measure a worker's speed and memory, and Redis's memory, while a million variants arrive.

    python benchmarks/variants.py [--variants N] [--owners N] [--cases NAME ...]

Each case gets its own Redis and worker. Only 20,000 records are kept, so any further growth in
Redis is due to the variants. Memory should level off, and the message rate should not fall. The µs
columns are CPU time per message. On a busy machine, they are more reliable than the message rate.
"""

import argparse
import random
import signal
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import traffic
from rig import cpu_s, peak_mb
from servers import Server, WorkerProcess, wait_for

from smsfilter.producer import Client, Message

RETENTION, POINTS, CHUNK = 20_000, 5, 10_000
# A case is abandoned if the worker needs more than `PATIENCE_S` seconds for `CHUNK` variants.
PATIENCE_S = 120
HOUR_MS = 3_600_000
WORDING = "Your sign-in code is {}. We will never ask you for it. If this was not you, go to {}"
_rng = random.Random(0)


def word(length=8):
    return "".join(_rng.choices("bcdfghjkmnpqstvwxz", k=length))


def from_a_new_source(customer):
    """Return a message with the text `WORDING`, from a new sender name and with a new link host."""
    text = WORDING.format(_rng.randrange(10**5, 10**6), f"https://{word()}.com/help")
    return Message(text, sender=word(), customer=customer)


def sources():
    """Generate endless variants that all have the same wording.

    Each variant is a single message, from a new customer and sender, with a new host in its link.
    """
    return ([from_a_new_source(f"stranger{number}")] for number in count())


def wordings():
    """Yield endless variants that each have a new wording.

    Each variant is two identical messages, because the filter creates a campaign only when it sees
    a wording for the second time.
    """
    for number in count():
        text = f"{' '.join(word(6) for _ in range(10))} https://{word()}.com/"
        yield [Message(text, sender=word(), customer=f"customer{number % 1000}")] * 2


def owners(total):
    """For each of `total` customers, yield messages that establish a variant of `WORDING`."""
    start_ms = int(1000 * time.time()) - 5 * HOUR_MS
    for number in range(total):
        one = from_a_new_source(f"owner{number}")
        # The sender is named after the domain in its link, as a real business would be.
        one.sender = one.text.partition("//")[2].partition(".")[0]
        yield [
            Message(one.text, sender=one.sender, customer=one.customer, sent_at=start_ms + after_ms)
            for after_ms in (0, 2 * HOUR_MS, 4 * HOUR_MS)
        ]


class Run:
    """One benchmark case, which sends variants to a worker and prints the speed and memory."""

    def __init__(self, server, worker, client):
        self._server, self._worker, self._client = server, worker.process, client

    def feed(self, name, variants, total):
        """Send `total` variants, and print the speed and memory at `POINTS` evenly spaced stages.

        Each item of `variants` is the list of one variant's messages.
        """
        done, redis, processes = 0, self._server.redis, (self._worker, self._server.process)
        for point in range(1, POINTS + 1):
            messages, wall_s, before = 0, 0, [*map(cpu_s, processes)]
            while size := min(CHUNK, total * point // POINTS - done):
                chunk = [message for variant in islice(variants, size) for message in variant]
                wall_s += self.work_off(chunk)
                messages, done = messages + len(chunk), done + size
            worker_us, redis_us = (
                1e6 * (cpu_s(one) - start) / messages
                for one, start in zip(processes, before, strict=True)
            )
            print(
                f"{name:10}{done:10,}{messages / wall_s:12,.0f}{worker_us:11,.0f}{redis_us:10,.0f}"
                f"{peak_mb(self._worker):11.0f}{redis.info('memory')['used_memory'] / 1e6:10.0f}"
                f"{redis.hlen('{sms}:variants'):10,}",
                flush=True,
            )

    def work_off(self, messages):
        """Return how many seconds the worker takes to score the messages.

        The worker is frozen while the messages are queued, so that the time to send them is not
        counted.
        """
        due = self._client.metrics().scored + len(messages)
        self._worker.send_signal(signal.SIGSTOP)
        self._client.send_many(messages)
        self._worker.send_signal(signal.SIGCONT)
        started_at = time.perf_counter()
        wait_for(lambda: self._client.metrics().scored == due, PATIENCE_S)
        return time.perf_counter() - started_at


def measure(case, variants, established):
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        WorkerProcess(
            Path(folder) / "log", redis_url=server.url, retention_messages=RETENTION
        ) as worker,
        Client(server.url) as client,
    ):
        run, sample = Run(server, worker.until_ready(), client), traffic.shipped_sample()
        run.work_off([Message(text, label=("ham", "spam")[spam]) for text, spam in sample])
        try:
            if case == "shared":
                run.feed("owners", owners(established), established)
            run.feed(case, wordings() if case == "wordings" else sources(), variants)
        except TimeoutError:
            print(f"{case:10} given up: at most {CHUNK:,} variants took over {PATIENCE_S} s")
            return False
        return True


if __name__ == "__main__":
    cases = ["sources", "wordings", "shared"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--variants", type=int, default=1_000_000)
    parser.add_argument("--owners", type=int, default=10_000, help="of the wording in `shared`")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    given = parser.parse_args()
    print("Case        Variants  Messages/s  Worker µs  Redis µs  Worker MB  Redis MB  In Redis")
    finished = [measure(case, given.variants, given.owners) for case in given.cases]
    raise SystemExit(not all(finished))

"""Start a durable Redis with one worker, send messages to the worker, and time its work."""

import random
import signal
import tempfile
import time
from contextlib import contextmanager
from itertools import chain, count, cycle, islice
from pathlib import Path
from typing import NamedTuple

import corpora
import day
import psutil
from servers import SMSFILTER, Server, WorkerProcess, wait_for

from smsfilter.producer import Client, Message

QUIET_S = 0.4


class Run(NamedTuple):
    per_s: float
    # `worker_us` and `server_us` are the µs of CPU per message in the worker and in Redis.
    worker_us: float
    server_us: float
    # `verdicts_per_s` and `per_s` are both messages per second. `verdicts_per_s` is timed until the
    # last verdict. `per_s` is timed until the worker has also written its tallies (the counts of
    # variants, campaigns and customers).
    verdicts_per_s: float


def cpu_s(process):
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def peak_mb(process):
    """Return a process's peak resident memory in MB. This works only on Linux."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


class Rig:
    def __init__(self, folder, server, command, corpus):
        self.folder, self.server, self._command = folder, server, command
        self.client, self.sent = Client(server.url), 0
        self.sender = lambda: None
        self._rows, self._numbers = cycle(corpora.load(corpus)), count()
        self.start_worker().until_ready()

    def start_worker(self):
        self.worker = WorkerProcess(
            self.folder / "worker.log", command=self._command, redis_url=self.server.url
        )
        return self.worker

    def messages(self, total, labelled, repeats=False):
        """Return the corpus's next `total` messages under new ids, wrapping round to its start.

        Unless `repeats` is set, a random code is added to each text, so that no text comes twice.
        """
        self.sent += total
        return [
            Message(
                text if repeats else f"{text} {random.getrandbits(32):08x}",
                f"m{next(self._numbers)}",
                self.sender(),
                ("ham", "spam")[spam] if labelled else None,
            )
            for text, spam in islice(self._rows, total)
        ]

    def verdicts(self):
        return self.server.redis.xinfo_stream("{sms}:verdicts")["entries-added"]

    def work_off(self, total, labelled, late=False, repeats=False):
        """Queue `total` messages from the corpus, and return how fast the worker processes them.

        If `late` is set, each label is sent in an entry of its own, right after its message.
        """
        messages = self.messages(total, labelled, repeats)
        if late:
            pairs = ((Message(m.text, m.id), Message(id=m.id, label=m.label)) for m in messages)
            messages = chain.from_iterable(pairs)
        return self._time(messages, total)

    def work_off_a_day(self, total):
        """Queue a simulated day of `total` messages, and return how fast the worker processes them.

        Each call generates a different day. The messages have senders and recipients, but no
        labels.
        """
        rng, self.sent = random.Random(self.sent), self.sent + total
        start_ms = int(1000 * time.time()) - day.DAY_MS
        messages = [
            Message(
                sent.text,
                f"m{next(self._numbers)}",
                sent.sender,
                recipient=day.number(rng),
                sent_at=start_ms + sent.at_ms,
            )
            for sent in day.day("exais", self.sent, total)
        ]
        return self._time(messages, total)

    def _time(self, messages, total):
        """Queue the messages while the worker is frozen, then resume the worker and time it.

        The clock stops when the worker has written its last tally.
        """
        process = self.worker.process
        process.send_signal(signal.SIGSTOP)
        self.client.send_many(messages)
        wait_for(lambda: not self.server.redis.info("persistence")["aof_rewrite_in_progress"])
        before = time.perf_counter(), cpu_s(process), cpu_s(self.server.process)
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: self.verdicts() == self.sent, 600)
        verdicts_s = time.perf_counter() - before[0]
        after = self._until_tallies_are_written()
        wall, worker, server = (end - start for start, end in zip(before, after, strict=True))
        return Run(total / wall, 1e6 * worker / total, 1e6 * server / total, total / verdicts_s)

    def _until_tallies_are_written(self):
        """Wait until the worker has written no tally for `QUIET_S` seconds.

        Return the wall clock, the worker's CPU time and Redis's CPU time as of the last write.
        """
        redis, written, at = self.server.redis, None, None
        while not at or time.perf_counter() - at[0] < QUIET_S:
            newest = (
                redis.hget("{sms}:policy:state", "variants"),
                redis.zrange("{sms}:campaigns:active", -1, -1, withscores=True),
                redis.zrange("{sms}:customers:ranks", -1, -1, withscores=True),
            )
            if newest != written:
                written = newest
                at = time.perf_counter(), cpu_s(self.worker.process), cpu_s(self.server.process)
            time.sleep(0.01)
        return at


@contextmanager
def warm_rig(command=SMSFILTER, corpus=corpora.SMS):
    """Yield a `Rig`, a Redis with one worker, after teaching the worker 10,000 corpus messages."""
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        rig = Rig(Path(folder), server, command, corpus)
        try:
            rig.work_off(10_000, labelled=True, repeats=True)
            yield rig
        finally:
            rig.worker.kill()

"""Measure the memory of Redis and of a worker after 400,000 and after two million messages.

    python benchmarks/memory.py

`retention_messages` is set to 100,000. The texts are from SMSSpamCollection, each with a random
code added so that none repeats. Half of the messages come with a label.
"""

import tempfile
import time
from itertools import count, islice
from pathlib import Path

import corpora
import psutil
import traffic
from servers import Server, WorkerProcess, wait_for

from smsfilter.producer import Client, Message

RETENTION = 100_000


def main(folder):
    texts = zip(count(), traffic.endless(corpora.load(corpora.SMS)))
    messages = (
        Message(text, label=("ham", "spam")[spam] if n % 2 else None) for n, (text, spam) in texts
    )
    with (
        Server(folder) as server,
        WorkerProcess(folder / "log", redis_url=server.url, retention_messages=RETENTION) as worker,
        Client(server.url, max_backlog=20_000, send_timeout_s=90) as client,
    ):
        for total in (400_000, 2_000_000):
            for _ in range((total - client.metrics().scored) // 10_000):
                client.send_many(islice(messages, 10_000))
            wait_for(lambda: client.metrics().backlog == 0)
            # Let the worker finish writing any snapshot before memory is measured.
            time.sleep(3)
            in_redis = server.redis.info("memory")["used_memory"]
            in_worker = psutil.Process(worker.process.pid).memory_info().rss
            print(f"{total:,}: Redis {in_redis / 1e6:.0f} MB, worker {in_worker / 1e6:.0f} MB")
        for key in sorted(server.redis.keys()):
            size = server.redis.memory_usage(key, samples=0)
            print(f"  {key:28} {size / 1e6:6.1f} MB {size / RETENTION:6.0f} bytes a kept message")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))

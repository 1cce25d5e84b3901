"""How much ham and spam real workers block, with no setting touched.

python benchmarks/blocking.py
"""

import tempfile
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from threading import Event

import corpora
from servers import Server, WorkerProcess, wait_for
from tables import table

from smsfilter.config.logs import configure_logging
from smsfilter.config.settings import Settings
from smsfilter.producer import Client, Message
from smsfilter.store.connection import Store
from smsfilter.store.records import read_records
from smsfilter.worker import admin
from smsfilter.worker.daemon import Worker

_numbers = count()


class Trial:
    """A namespace. With no live workers, a new one starts for each half of what is sent."""

    def __init__(self, url, has_workers):
        self.client, self._store = Client(url), Store(Settings(redis_url=url))
        self._has_workers = has_workers

    def reset(self):
        admin.reset(self._store)

    def blocked(self, rows, labelled=False):
        """Send rows, and return the shares of their spam and of their ham that were blocked."""
        messages = [
            Message(text, f"m{next(_numbers)}", label=("ham", "spam")[spam] if labelled else None)
            for text, spam in rows
        ]
        half = len(messages) if labelled or self._has_workers else len(messages) // 2
        for part in filter(None, (messages[:half], messages[half:])):
            self.client.send_many(part)
            if not self._has_workers:
                Worker(self._store, Event(), drain=True).run()
            wait_for(lambda: self.client.metrics().backlog == 0, 300)
        records = read_records(self._store, [message.id for message in messages])
        found = [(spam, r.verdict == "spam") for (_, spam), r in zip(rows, records, strict=True)]
        by_class = ([is_blocked for spam, is_blocked in found if spam == side] for side in (1, 0))
        return tuple(sum(side) / max(1, len(side)) for side in by_class)

    def foreign(self, taught, traffic):
        self.reset()
        self.blocked(taught, labelled=True)
        return self.blocked(traffic)


@contextmanager
def trial(workers):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, ExitStack() as stack:
        for number in range(workers):
            process = WorkerProcess(Path(folder, f"{number}.log"), redis_url=server.url)
            stack.enter_context(process).until_ready()
        yield Trial(server.url, bool(workers))


def shares(pair):
    return f"{pair[0]:.1%}, {pair[1]:.2%}"


def own_traffic(streams):
    cells = {"Its own traffic": [], "After 1,000 labels": []}
    with trial(workers=1) as site:
        for name, rows in streams.items():
            site.reset()
            cells["Its own traffic"].append(shares(site.blocked(rows, labelled=True)))
            if name == corpora.SMS or len(rows) < 2000:
                cells["After 1,000 labels"].append("")
                continue
            site.foreign(streams[corpora.SMS], rows[1000:1300])
            site.blocked(rows[:1000], labelled=True)
            holding = ", holding" * site.client.metrics().holding
            cells["After 1,000 labels"].append(shares(site.blocked(rows[1000:])) + holding)
    table("Spam and ham blocked", streams, cells)


def every_pair(streams, title, workers):
    with trial(workers) as site:
        cells = {
            name: [
                "" if rows is other else f"{site.foreign(rows, other)[1]:.2%}"
                for other in streams.values()
            ]
            for name, rows in streams.items()
        }
    table(f"Ham blocked, taught the row's corpus and given the column's: {title}", streams, cells)


if __name__ == "__main__":
    configure_logging("error")
    streams = {name: corpora.load(name) for name in corpora.EVERY}
    own_traffic(streams)
    every_pair(streams, "one worker, restarted halfway", workers=0)
    every_pair(streams, "three workers", workers=3)

"""Measure how much ham and spam real workers block with the default settings.

Run it with `python benchmarks/blocking.py`.
"""

import random
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from statistics import fmean
from threading import Event

import corpora
from msgspec.structs import replace
from servers import Server, WorkerProcess, wait_for
from tables import table

from smsfilter.config.logs import configure_logging
from smsfilter.config.settings import Settings
from smsfilter.producer import Client, Message
from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.records import read_records
from smsfilter.store.policy.terms import Terms
from smsfilter.store.server.connection import Store
from smsfilter.study.evaluate import Evaluator
from smsfilter.worker.daemon import Worker

_numbers = count()
FEW_LESSONS = (150, 250, 400)


class Trial:
    """Sends messages to a filter on a real Redis, to see which of them are blocked.

    If `has_workers` is true, separate worker processes score the messages. Otherwise `send` runs a
    worker in this process, and replaces it with a new worker halfway through any unlabelled
    messages, to simulate a restart.
    """

    def __init__(self, url, has_workers):
        self.client, self._store = Client(url), Store(Settings(redis_url=url))
        self._has_workers = has_workers

    def reset(self):
        """Empty Redis, so that the next trial starts with a filter that knows nothing.

        Resetting only the model would keep the variants of the previous trial.
        """
        self._store.redis.flushall()
        if self._has_workers:
            wait_for(lambda: self.client.metrics().workers)

    def blocked(self, rows, labelled=False):
        """Send corpus rows, and return the share of spam and the share of ham that were blocked."""
        records = self.send(
            Message(text, label=("ham", "spam")[spam] if labelled else None) for text, spam in rows
        )
        return _blocked_by_class(rows, records)

    def send(self, messages):
        """Send messages under new ids, and return their records once all have a verdict."""
        messages = [replace(message, id=f"m{next(_numbers)}") for message in messages]
        labelled = messages[0].label
        half = len(messages) if labelled or self._has_workers else len(messages) // 2
        for part in filter(None, (messages[:half], messages[half:])):
            self.client.send_many(part)
            if not self._has_workers:
                Worker(self._store, Event(), drain=True).run()
            wait_for(lambda: self.client.metrics().backlog == 0, 300)
        return read_records(self._store, [message.id for message in messages])

    def foreign(self, taught, traffic):
        self.reset()
        self.blocked(taught, labelled=True)
        return self.blocked(traffic)


def _blocked_by_class(rows, verdicts):
    found = [(spam, v.verdict == "spam") for (_, spam), v in zip(rows, verdicts, strict=True)]
    by_class = ([is_blocked for spam, is_blocked in found if spam == side] for side in (1, 0))
    return tuple(sum(side) / max(1, len(side)) for side in by_class)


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


def blocked_in_process(taught, traffic):
    """Teach the `taught` rows to a filter in this process, without Redis, and test it on `traffic`.

    Return the share of the traffic's spam and the share of its ham that were blocked.
    """
    return _blocked_by_class(traffic, _verdicts_in_process(taught, traffic))


def _verdicts_in_process(taught, traffic):
    evaluator = Evaluator(Settings())
    lessons = (
        Entry(text, f"m{number}", label=("ham", "spam")[spam])
        for number, (text, spam) in enumerate(taught)
    )
    list(evaluator.test_then_train(lessons, ids_may_repeat=False))
    return [verdict for verdict, _ in evaluator.test(Entry(text) for text, _ in traffic)]


def few_lessons(streams, draws=3):
    """Print what is blocked after learning only a small random sample of each corpus.

    The filter runs in this process, because there are too many trials to use real workers.
    """
    cells = {}
    for name, rows in streams.items():
        lessons = [
            random.Random(f"{size} {draw}").sample(rows, size)
            for size in FEW_LESSONS
            for draw in range(draws)
        ]
        cells[name] = []
        for other in streams.values():
            if other is rows:
                unseen = [(few, [*_without(rows, few)]) for few in lessons]
                spam = fmean(blocked_in_process(*pair)[0] for pair in unseen)
                cells[name].append(f"({spam:.0%})")
            else:
                most = max(blocked_in_process(few, other)[1] for few in lessons)
                cells[name].append(f"{most:.2%}")
    title = "The most ham blocked after 150 to 400 lessons (and the mean of its own spam blocked)"
    table(title, streams, cells)


def a_tenth_new(streams):
    """Print how much ham of an unfamiliar kind is blocked, when mixed into familiar traffic.

    The filter learns the first half of one corpus. It then scores a shuffled mix: nine tenths from
    the second half of that corpus, and one tenth from another corpus, which is the unfamiliar kind.
    The filter runs in this process, without Redis.
    """
    cells = {}
    for name, rows in streams.items():
        taught, usual = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        cells[name] = []
        for other in streams.values():
            if other is rows:
                cells[name].append("")
                continue
            new = other[: len(usual) // 9]
            new_ham = {text for text, is_spam in new if not is_spam}
            traffic = random.Random(0).sample([*usual, *new], len(usual) + len(new))
            verdicts = _verdicts_in_process(taught, traffic)
            blocked = [
                verdict.verdict == "spam"
                for (text, _), verdict in zip(traffic, verdicts, strict=True)
                if text in new_ham
            ]
            cells[name].append(f"{sum(blocked)} of {len(blocked)}")
    table("The column's ham that is blocked, as a tenth of the row's traffic", streams, cells)


def _without(rows, taught):
    known = set(taught)
    return (row for row in rows if row not in known)


def with_senders(name, label):
    """Return the messages of a corpus that have the given label, each with its real sender."""
    rows = [row for row in corpora.rows(name) if row["label"] == label]
    return [Message(row["text"], sender=row.get("sender")) for row in rows]


def from_a_pool(messages):
    """Return the messages as if they were sent from 100 phone numbers in rotation.

    Each message's original sender is moved to the message's `customer` field.
    """
    return [
        Message(message.text, sender=f"+1202555{number % 100:04}", customer=message.sender)
        for number, message in enumerate(messages)
    ]


def established_templates():
    """Return hours of messages from twelve shops, so that the filter comes to trust their links.

    Each shop's messages become an established variant with its own link domain. The benchmark needs
    them because the filter starts to distrust unknown links and phone numbers only after it knows
    ten from established variants.
    """
    start_ms = int(1000 * time.time()) - 5 * 3_600_000
    return [
        Message(
            f"ok I will see you later at home, sorry I am late https://{name}.com/a",
            sender=name,
            sent_at=start_ms + hours * 3_600_000,
        )
        for hours in (0, 0, 2, 4)
        for name in (f"shop{letter}" for letter in "abcdefghijkl")
    ]


def senders_and_links(taught):
    scams = with_senders("smishtank", "spam")
    traffic = {"Scams": scams, "Scams, with no sender": [Message(scam.text) for scam in scams]}
    for name in ("banks", "exais", "smishx"):
        ham = with_senders(name, "ham")
        traffic |= {f"Ham of {name}": ham, f"Ham of {name}, from a pool": from_a_pool(ham)}
    cells = {}
    with trial(workers=1) as site:
        for name, messages in traffic.items():
            blocked = []
            for templates in ([], established_templates()):
                site.reset()
                site.blocked(taught, labelled=True)
                records = site.send([*templates, *messages])[len(templates) :]
                blocked.append(str(sum(record.verdict == "spam" for record in records)))
            high = sum(record.score >= Terms().spam_threshold for record in records)
            cells[name] = [str(len(records)), str(high), *blocked]
    columns = ["Messages", "Scored as spam", "Blocked", "Blocked, beside established targets"]
    table(f"Taught {corpora.SMS}", columns, cells)


if __name__ == "__main__":
    configure_logging("error")
    streams = {name: corpora.load(name) for name in corpora.EVERY}
    own_traffic(streams)
    senders_and_links(streams[corpora.SMS])
    few_lessons(streams)
    a_tenth_new(streams)
    every_pair(streams, "one worker, restarted halfway", workers=0)
    every_pair(streams, "three workers", workers=3)

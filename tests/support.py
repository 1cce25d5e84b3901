"""Helpers that many tests share: sample messages, running commands, and a test namespace."""

import json
import random
import subprocess
import sys
from importlib.resources import files
from itertools import islice
from pathlib import Path
from threading import Event

import httpx
from servers import SMSFILTER, ProxyProcess, WebProcess, WorkerProcess, environment, wait_for
from traffic import shipped_sample

from smsfilter.config.settings import Settings
from smsfilter.producer import Client, Message
from smsfilter.store.processes import probes
from smsfilter.store.server.connection import Store
from smsfilter.worker.current import current_filter, current_state
from smsfilter.worker.daemon import Worker
from smsfilter.worker.ingest.inbox import Inbox
from smsfilter.worker.snapshots import file_format

ROOT = Path(__file__).parents[1]
SAMPLE_FILE = Path(str(files("smsfilter.cli.demo") / "sample.tsv"))
SAMPLE = shipped_sample()
SPAM = "WINNER! Claim your FREE £900 prize now, call 09098790000"
HAM = "See you at the station at six"


def word(is_spam):
    return "spam" if is_spam else "ham"


def labelled(rows, prefix="m"):
    return [Message(text, f"{prefix}{n}", label=word(spam)) for n, (text, spam) in enumerate(rows)]


def foreign(count, seed=0):
    """Return texts of random Cyrillic words that end in a typical spam phrase.

    A model that has learned the shipped sample scores these texts as spam, but finds them
    unfamiliar.
    """
    rng = random.Random(seed)
    words = iter(lambda: "".join(rng.choices("бвгджзклмнпфцчшщ", k=6)), None)
    return [
        f"{' '.join(islice(words, 12))} FREE prize! Claim £900 09098790000" for _ in range(count)
    ]


def as_bytes(model):
    return file_format.encode(file_format.Snapshot(model.to_state()))


def run(*arguments, status=0, stdin="", command=SMSFILTER, **settings):
    """Run an smsfilter command in a subprocess, check its exit status, and return the result."""
    done = subprocess.run(
        [*command, *map(str, arguments)],
        env=environment(**{"data_dir": Path.cwd() / "data"} | settings),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=180,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def changed_smsfilter(code):
    """Return a command line that runs the Python source `code` and then smsfilter."""
    return (sys.executable, "-c", f"{code}\nfrom smsfilter.cli.main import main\nmain()")


def certificate():
    """Write a self-signed TLS certificate for localhost into the current folder.

    `cert.pem` has the certificate, `key.pem` has its key, and `both.pem` has the two together.
    """
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem "
        "-addext subjectAltName=DNS:localhost -out cert.pem && cat cert.pem key.pem > both.pem",
        shell=True,
        check=True,
        capture_output=True,
    )


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


class Site:
    """A test namespace on a real Redis, with helpers to run smsfilter and read the results."""

    def __init__(self, url, redis, folder, cleanup):
        self.url, self.redis, self.folder = url, redis, folder
        self._cleanup, self._workers = cleanup, 0
        self.client = cleanup.enter_context(Client(url))

    def store(self, **settings):
        store = Store(Settings(**{"redis_url": self.url} | settings))
        self._cleanup.callback(store.disconnect)
        return store

    def run(self, *arguments, **options):
        return run(*arguments, **{"redis_url": self.url} | options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def worker(self, *arguments, **settings):
        self._workers += 1
        log = self.folder / f"worker-{self._workers}.log"
        worker = WorkerProcess(log, *arguments, **{"redis_url": self.url} | settings)
        return self._cleanup.enter_context(worker)

    def serve(self, **settings):
        """Start `smsfilter serve`, and return an HTTP client for it."""
        log = self.folder / "serve.log"
        server = self._cleanup.enter_context(WebProcess(log, **{"redis_url": self.url} | settings))
        # The keep-alive limit is raised because, with a lower limit, httpx can close a connection
        # that another thread has just started to use.
        limits = httpx.Limits(max_keepalive_connections=100)
        return self._cleanup.enter_context(
            httpx.Client(base_url=server.url, timeout=30, limits=limits, trust_env=False)
        )

    def proxy(self, upstream_port, *arguments, **settings):
        settings = {"redis_url": self.url, "deadline_s": 20} | settings
        proxy = ProxyProcess(self.folder / "proxy.log", upstream_port, *arguments, **settings)
        return self._cleanup.enter_context(proxy)

    def records(self):
        """Return the records of the messages that have a published verdict, oldest first.

        The messages that `teach_sample` sent are left out.
        """
        return [self.record(name) for name in self.verdict_ids() if not name.startswith("sample")]

    def drain(self, **settings):
        """Run a new worker until no entries are waiting.

        The worker runs in the test's own process, which saves the time to start another Python.
        """
        Worker(self.store(**settings), Event(), drain=True).run()

    def teach_sample(self):
        self.client.send_many(labelled(SAMPLE, "sample"))
        self.drain()

    def add(self, **fields):
        return self.redis.xadd("{sms}:in", fields)

    def hold(self, consumer):
        """Read and return waiting entries as the worker `consumer`, without acknowledging them."""
        inbox = Inbox(self.store(), consumer)
        # Read three times, because a new inbox's first reads return only a few entries.
        batches = [inbox.read_new(None) for _ in range(3)]
        return [batch.entry(row) for batch in batches for row in range(len(batch))]

    def script_calls(self):
        stats = self.redis.info("commandstats")
        return stats.get("cmdstat_evalsha", {}).get("calls", 0)

    def settle(self):
        wait_for(lambda: self.metrics().backlog == 0)

    def settle_tallies(self):
        """Wait until no entries are waiting and the only live worker has written its tallies.

        The wait uses two probes, because an idle worker writes its tallies before it answers a
        probe. One probe is not enough: the worker may answer it together with its last batch,
        before it is idle.
        """
        self.settle()
        store = self.store()
        for _ in range(2):
            probes.ask(store, probes.FindVariant("no such message"))

    def metrics(self):
        return self.client.metrics()

    def filter(self):
        return current_filter(self.store())

    def model(self):
        return self.filter().model

    def window(self):
        return current_state(self.store()).window

    def entries(self, key):
        return [fields for _, fields in self.redis.xrange(f"{{sms}}:{key}")]

    def verdict_ids(self):
        return [verdict["id"] for verdict in self.entries("verdicts")]

    def record(self, message_id):
        return json.loads(self.redis.hget("{sms}:records", message_id) or "null")

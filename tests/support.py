"""What the tests do over and over."""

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
    """Texts of a kind that the sample lacks, and that a model which was taught it would block."""
    rng = random.Random(seed)
    words = iter(lambda: "".join(rng.choices("бвгджзклмнпфцчшщ", k=6)), None)
    return [
        f"{' '.join(islice(words, 12))} FREE prize! Claim £900 09098790000" for _ in range(count)
    ]


def as_bytes(model):
    return file_format.encode(file_format.Snapshot(model.to_state()))


def run(*arguments, status=0, stdin="", command=SMSFILTER, **settings):
    """Run a command as a user would."""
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
    """The command, in a Python that runs this code first."""
    return (sys.executable, "-c", f"{code}\nfrom smsfilter.cli.main import main\nmain()")


def certificate():
    """Write cert.pem for localhost, key.pem, and both.pem."""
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
    """One namespace on a real server, as its users see it."""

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
        """Return an HTTP client of a new server."""
        log = self.folder / "serve.log"
        server = self._cleanup.enter_context(WebProcess(log, **{"redis_url": self.url} | settings))
        # With fewer kept, httpx can close a connection that another thread has just taken.
        limits = httpx.Limits(max_keepalive_connections=100)
        return self._cleanup.enter_context(
            httpx.Client(base_url=server.url, timeout=30, limits=limits, trust_env=False)
        )

    def proxy(self, upstream_port, *arguments, **settings):
        settings = {"redis_url": self.url, "deadline_s": 20} | settings
        proxy = ProxyProcess(self.folder / "proxy.log", upstream_port, *arguments, **settings)
        return self._cleanup.enter_context(proxy)

    def records(self):
        """Those of whole messages, apart from the sample's, oldest first."""
        return [self.record(name) for name in self.verdict_ids() if not name.startswith("sample")]

    def drain(self, **settings):
        """A new worker in this process, which spares a test the start of another Python."""
        Worker(self.store(**settings), Event(), drain=True).run()

    def teach_sample(self):
        self.client.send_many(labelled(SAMPLE, "sample"))
        self.drain()

    def add(self, **fields):
        return self.redis.xadd("{sms}:in", fields)

    def hold(self, consumer):
        """Read the next batch as a worker with this name, and leave it pending."""
        inbox = Inbox(self.store(), consumer)
        batches = [inbox.read_new(None) for _ in range(3)]  # It starts small.
        return [batch.entry(row) for batch in batches for row in range(len(batch))]

    def script_calls(self):
        stats = self.redis.info("commandstats")
        return stats.get("cmdstat_evalsha", {}).get("calls", 0)

    def settle(self):
        wait_for(lambda: self.metrics().backlog == 0)

    def settle_tallies(self):
        """Also wait until the one live worker has written what follows its verdicts.

        An idle worker writes its tallies before it answers a probe. It may answer the first probe
        in the turn of its last batch, but not the second.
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

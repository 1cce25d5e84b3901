"""Start real Redis servers and smsfilter processes on loopback, for tests and benchmarks."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from smsfilter.store.server.embedded import find_program

SMSFILTER = (sys.executable, "-m", "smsfilter.cli")


def wait_for(condition, timeout_s=60, pause_s=0.02):
    """Call `condition` until it returns a true value, and return that value.

    A Redis error counts as a false value. Raise TimeoutError after `timeout_s` seconds.
    """
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if value := condition():
                return value
        except redis.RedisError:
            pass
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout_s} s: {condition}")
        time.sleep(pause_s)


def free_port():
    """Return a random loopback port on which nothing is listening.

    The port is below the system's range of ephemeral ports, so that no outgoing connection takes it
    while a server restarts.
    """
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return port


def environment(**settings):
    """Return this process's environment, with `settings` as its only SMSFILTER_ variables."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SMSFILTER_")}
    return kept | {f"SMSFILTER_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """A Redis server process on a free port, by default with smsfilter's durable `redis.conf`."""

    def __init__(self, folder, *options, conf=None):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.redis = redis.Redis(
            "127.0.0.1", self.port, decode_responses=True, protocol=2, retry=Retry(NoBackoff(), 0)
        )
        # Each server gets its own copy of `redis.conf`, because Redis rewrites the file in a
        # failover.
        text = conf or (files("smsfilter.config") / "redis.conf").read_text()
        (self.folder / "redis.conf").write_text(text)
        address = ("--port", self.port, "--bind", "127.0.0.1")
        self._command = [
            find_program(),
            *map(str, (self.folder / "redis.conf", *options, *address)),
        ]
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(self._command, cwd=self.folder, stdout=log, stderr=log)
        wait_for(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.redis.close()

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        try:
            return self.redis.ping()
        except redis.AuthenticationError:
            return True


class Watched(ExitStack):
    """A Redis primary and its replicas, with Sentinel processes that watch them."""

    def __init__(self, folder, replicas=2, sentinels=3, sentinel_password=None):
        super().__init__()
        quick_sync = ("--repl-diskless-sync-delay", 0)
        self.servers = [self.enter_context(Server(folder / "0", *quick_sync))]
        port = self.servers[0].port
        for number in range(1, 1 + replicas):
            server = self.enter_context(Server(folder / str(number), *quick_sync))
            server.redis.replicaof("127.0.0.1", port)
            server.redis.config_rewrite()
            self.servers.append(server)
        wait_for(lambda: len(self.servers[0].redis.role()[2]) == replicas)
        conf = (
            f"sentinel monitor main 127.0.0.1 {port} {sentinels // 2 + 1}\n"
            "sentinel down-after-milliseconds main 1000\n"
            "sentinel failover-timeout main 4000\n"
            "sentinel parallel-syncs main 2\n"
        ) + (f'requirepass "{sentinel_password}"\n' if sentinel_password else "")
        self.sentinels = [
            self.enter_context(Server(folder / f"sentinel-{n}", "--sentinel", conf=conf))
            for n in range(sentinels)
        ]
        for sentinel in self.sentinels:
            sentinel.redis.connection_pool.connection_kwargs["password"] = sentinel_password
            sentinel.redis.connection_pool.reset()
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/main"
        self.until_settled()

    @property
    def primary(self):
        """Return the current primary, according to the Sentinel with the newest configuration."""
        views = [sentinel.redis.sentinel_master("main", True) for sentinel in self.sentinels]
        port = max(views, key=lambda view: view["config-epoch"])["port"]
        return next(server for server in self.servers if server.port == port)

    @property
    def redis(self):
        return self.primary.redis

    def fail_over(self, sentinel=0):
        """Ask a Sentinel for a planned failover, and return once a replica has been promoted."""
        old = self.primary
        # The failover request is repeated until the primary changes, because Sentinel refuses a
        # request while a failover is under way, and may abandon a failover that it has started.
        leader = self.sentinels[sentinel].redis
        wait_for(lambda: self.primary is not old or not leader.sentinel_failover("main"), 120)

    def until_settled(self):
        """Wait until each Sentinel sees the same primary, all replicas and the other Sentinels."""
        wait_for(lambda: all(map(self._knows_all, self.sentinels)), 120)

    def _knows_all(self, sentinel):
        view, port = sentinel.redis.sentinel_master("main", True), self.primary.port
        following = [
            replica
            for replica in sentinel.redis.sentinel_slaves("main")
            if (replica["flags"], replica["master-link-status"]) == ("slave", "ok")
            and replica["master-port"] == port
        ]
        return (view["flags"], view["port"], view["num-other-sentinels"], len(following)) == (
            ("master", port, len(self.sentinels) - 1, len(self.servers) - 1)
        )


class WorkerProcess:
    NAME, READY = "worker", "ready"

    def __init__(self, log, *arguments, command=SMSFILTER, **settings):
        self.log = Path(log)
        with self.log.open("wb") as file:
            self.process = subprocess.Popen(
                [*command, self.NAME, *arguments],
                env=environment(**settings),
                cwd=self.log.parent,
                stdout=file,
                stderr=file,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def events(self, name=None):
        lines = self.log.read_text().split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in events if name is None or event["event"].startswith(name)]

    def until_ready(self):
        wait_for(lambda: self.events(self.READY) or self.process.poll() is not None)
        assert self.events(self.READY), self.log.read_text()
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class WebProcess(WorkerProcess):
    NAME, READY = "serve", "serving"

    def __init__(self, log, *arguments, **settings):
        super().__init__(log, "--port", "0", *arguments, **settings)
        self.url = self.until_ready().events(self.READY)[0]["url"]


class ProxyProcess(WorkerProcess):
    NAME, READY = "smpp", "proxying"

    def __init__(self, log, upstream_port, *arguments, **settings):
        where = ("--upstream", f"localhost:{upstream_port}", "--listen", "0", "--metrics", "0")
        super().__init__(log, *where, *map(str, arguments), **settings)
        [event] = self.until_ready().events(self.READY)
        self.port, self.metrics_url = int(event["listen"].rpartition(":")[2]), event["metrics"]

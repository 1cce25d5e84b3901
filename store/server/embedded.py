"""The embedded server: one private, durable Redis for each data folder.

The server inherits a lock on a file in that folder and holds it for as long as it lives. So
whoever gets the lock starts the server, and anyone who cannot knows that there is one.
"""

import atexit
import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import IO
from urllib.parse import quote

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.logs import warn
from smsfilter.store.server.backoff import Backoff
from smsfilter.store.server.data_files import DataFiles

PROGRAMS = ("redis-server", "valkey-server")
_MAX_SOCKET_PATH = 100  # macOS allows 104 bytes and Linux 108.
_PATIENCE_S = 120  # A large data set takes a while to load.
_POLL_S = 0.01


class EmbeddedServer:
    """The Redis server of one data folder, whether it is running or not."""

    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "redis"
        self.socket = self.folder / "redis.sock"
        if len(os.fsencode(self.socket)) > _MAX_SOCKET_PATH:
            # $TMPDIR is not used, because two terminals must agree on the path.
            digest = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]
            self.socket = Path(f"/tmp/smsfilter-{os.getuid()}/{digest}.sock")
        self.files = DataFiles(self.folder)
        # This file exists if the server was stopped on purpose.
        self._stopped = self.folder / "stopped"
        self._launched: subprocess.Popen[bytes] | None = None
        self._socket_id = 0

    @property
    def url(self) -> str:
        return f"unix://{quote(str(self.socket))}"

    def start(self) -> None:
        """Return once the server answers, whoever started it."""
        for folder in (self.folder, self.socket.parent):
            _make_private(folder)
        launched, before = None, self.files.sizes().files
        polls = Backoff(_POLL_S, _POLL_S, _PATIENCE_S)
        while not self._answers():
            if launched is None:
                launched = self._launch_unless_running()
            elif launched.poll() is not None:
                raise SmsFilterError(f"the embedded Redis did not start: {self._last_words()}")
            if not polls.wait():
                raise SmsFilterError(
                    f"the embedded Redis does not answer at {self.socket}; try `smsfilter stop`"
                )
        self._socket_id = self.socket.stat().st_ino
        if launched is not None:
            self._launched = launched  # Kept, so that it can be reaped if it dies before us.
            self._say_what_is_missing(before)
            self.files.note(even_if_shrunk=True)

    def revive(self) -> None:
        """Start the server again if it has died, but not if it was stopped or moved."""
        if self._launched:
            self._launched.poll()
        if (self.folder / "lock").exists() and not self._stopped.exists():
            if not self._is_running():
                warn("the embedded Redis has died; starting it again")
            self.start()

    def check(self) -> bool:
        """Record the sizes of the data files, and return whether the same socket is still there."""
        self.files.note()
        with suppress(FileNotFoundError):
            return self.socket.stat().st_ino == self._socket_id
        return False

    def stop(self) -> bool:
        """Stop the server, keeping its data. Return whether one was running."""
        if not self._is_running():
            return False
        self._stopped.touch()
        polls = Backoff(_POLL_S, _POLL_S, _PATIENCE_S)
        asked = False
        while self._is_running():
            if not asked and (pid := (self.folder / "lock").read_text()):
                os.kill(int(pid), signal.SIGTERM)
                asked = True
            if not polls.wait():
                raise SmsFilterError(f"the embedded Redis did not stop: {self._last_words()}")
        self.files.note()
        return True

    def _say_what_is_missing(self, before: dict[str, int]) -> None:
        after = self.files.sizes().files
        if not before:
            warn(f"no data was in {self.folder}, so the embedded Redis starts empty")
        elif cut := sum(max(0, size - after.get(name, size)) for name, size in before.items()):
            warn(
                "the embedded Redis's append-only file ended in the middle of a write, and its "
                f"last {cut:,} bytes were dropped. After a crash, nobody had been told of that "
                "write; if the file was cut short, later messages, verdicts and lessons are lost"
            )

    def _answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            try:
                probe.connect(str(self.socket))
                probe.sendall(b"PING\r\n")
                return probe.recv(16).startswith(b"+PONG")
            except OSError:
                return False

    def _is_running(self) -> bool:
        if not (self.folder / "lock").exists():
            return False
        with (self.folder / "lock").open() as lock:
            return not _acquire(lock)

    def _launch_unless_running(self) -> subprocess.Popen[bytes] | None:
        with (self.folder / "lock").open("a") as lock:
            if not _acquire(lock):
                return None
            self.files.refuse_if_shrunk()
            self._stopped.unlink(missing_ok=True)
            lock.truncate(0)
            conf = self.folder / "redis.conf"  # A copy, which CONFIG REWRITE is free to change.
            conf.write_bytes((files("smsfilter.config") / "redis.conf").read_bytes())
            with (self.folder / "redis.log").open("wb") as log:
                server = subprocess.Popen(
                    [
                        find_program(),
                        conf,
                        *("--port", "0", "--unixsocketperm", "700"),
                        *("--unixsocket", self.socket),
                    ],
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,  # Ctrl-C in our terminal must not reach it.
                )
            lock.write(str(server.pid))
            return server

    def _last_words(self) -> str:
        log = self.folder / "redis.log"
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"{last} (see {log})"


@cache
def embedded_server(data_dir: Path) -> EmbeddedServer:
    """Return a data folder's server. Its files' sizes are recorded when this process exits."""
    server = EmbeddedServer(data_dir)
    atexit.register(server.files.note)
    return server


def find_program() -> str:
    for name in PROGRAMS:
        if path := shutil.which(name):
            return str(Path(path).absolute())
    raise SmsFilterError(
        f"neither redis-server nor valkey-server is on PATH; install one with `{_install_line()}` "
        "or set SMSFILTER_REDIS_URL"
    )


def _install_line() -> str:
    if sys.platform == "darwin":
        return "brew install redis"
    if Path("/etc/debian_version").exists():
        return "sudo apt-get install redis-server"
    return "conda install -c conda-forge redis-server"


def _acquire(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make_private(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise SmsFilterError(f"{folder} belongs to another user; set SMSFILTER_DATA_DIR")
        folder.chmod(0o700)
    except OSError as error:
        raise SmsFilterError(f"cannot use the data folder {folder}: {error.strerror}") from None

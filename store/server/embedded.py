"""Start and stop the embedded server: one private, durable Redis for each data folder.

A lock file in the folder prevents a second server. The process that gets the lock starts Redis,
which inherits the lock and holds it until Redis exits. A process that cannot get the lock knows
that a server is already running.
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
# The path of a Unix socket is limited to 104 bytes on macOS, and to 108 on Linux.
_MAX_SOCKET_PATH = 100
# Wait up to this many seconds for Redis to start or stop, because a large data set loads slowly.
_PATIENCE_S = 120
_POLL_S = 0.01


class EmbeddedServer:
    """Starts, checks and stops the private Redis server of one data folder."""

    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "redis"
        self.socket = self.folder / "redis.sock"
        if len(os.fsencode(self.socket)) > _MAX_SOCKET_PATH:
            # The data folder's path is too long for a Unix socket, so put the socket under /tmp.
            # $TMPDIR is not used, because it can differ between terminals, and all processes must
            # use the same path.
            digest = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]
            self.socket = Path(f"/tmp/smsfilter-{os.getuid()}/{digest}.sock")
        self.files = DataFiles(self.folder)
        # The file `stopped` exists if the server was stopped on purpose, and prevents a restart by
        # `revive`.
        self._stopped = self.folder / "stopped"
        self._launched: subprocess.Popen[bytes] | None = None
        self._socket_id = 0

    @property
    def url(self) -> str:
        return f"unix://{quote(str(self.socket))}"

    def start(self) -> None:
        """Start the embedded Redis unless it is already running, and wait until it answers."""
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
            # Keep the handle of the Redis process, so that `revive` can reap it if it dies while
            # this process is still running.
            self._launched = launched
            self._say_what_is_missing(before)
            self.files.note(even_if_shrunk=True)

    def revive(self) -> None:
        """Restart the embedded Redis if it has died.

        Do nothing if it was stopped on purpose, or if its data folder has been moved or deleted.
        """
        if self._launched:
            self._launched.poll()
        if (self.folder / "lock").exists() and not self._stopped.exists():
            if not self._is_running():
                warn("the embedded Redis has died; starting it again")
            self.start()

    def check(self) -> bool:
        """Return whether the embedded Redis's socket file is still the one that `start` found.

        It is not if the data folder was moved or deleted, or if Redis was restarted by another
        process. This call also records the sizes of the data files, so that a later loss of data
        can be detected.
        """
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
            # Redis gets a copy of the packaged redis.conf, so that CONFIG REWRITE cannot change the
            # original.
            conf = self.folder / "redis.conf"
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
                    # Redis gets its own session, so that Ctrl-C in the terminal does not stop it.
                    start_new_session=True,
                )
            lock.write(str(server.pid))
            return server

    def _last_words(self) -> str:
        log = self.folder / "redis.log"
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"{last} (see {log})"


@cache
def embedded_server(data_dir: Path) -> EmbeddedServer:
    """Return the `EmbeddedServer` of a data folder, without starting the server.

    The sizes of its data files are recorded when this process exits, to detect a later data loss.
    """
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

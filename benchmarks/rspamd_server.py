"""Run Rspamd on loopback, from the Debian package that `scripts/install-rspamd` unpacks."""

import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

from servers import free_port, wait_for

ROOT = Path(os.environ.get("RSPAMD_ROOT", Path(sys.prefix) / "rspamd"))


class Rspamd:
    """A running Rspamd that keeps its Bayes statistics in the Redis at `redis_port`.

    Rspamd scores messages on `port`, and takes messages to learn on `learning_port`.
    """

    def __init__(self, folder, redis_port):
        program, shared = ROOT / "usr/bin/rspamd", ROOT / "usr/share/rspamd"
        if not program.exists():
            sys.exit(f"Rspamd is missing. Run: scripts/install-rspamd {sys.prefix}")
        self.port, self.learning_port, self._log = free_port(), free_port(), folder / "rspamd.log"
        # Rspamd needs a DNS server in its configuration, so it is given a local socket that never
        # answers. On exit, the socket is checked to confirm that Rspamd sent no query.
        self._nameserver = socket.socket(type=socket.SOCK_DGRAM)
        self._nameserver.bind(("127.0.0.1", 0))
        ports = {
            "SCANNER": self.port,
            "CONTROLLER": self.learning_port,
            "REDIS": redis_port,
            "NAMESERVER": self._nameserver.getsockname()[1],
        }
        variables = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        variables |= dict.fromkeys(("CONFDIR", "LOCAL_CONFDIR", "DBDIR", "RUNDIR"), folder)
        variables |= {"SHAREDIR": shared, "LUALIBDIR": shared / "lualib"}
        command = [program, "--no-fork", "--config", Path(__file__).with_name("rspamd.conf")]
        # Rspamd refuses to run as root without `--insecure`.
        command += ["--insecure"] * (os.geteuid() == 0)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *(f"--var={name}={value}" for name, value in variables.items())],
                env=os.environ | {"LD_LIBRARY_PATH": str(ROOT / "usr/lib/rspamd")},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        wait_for(lambda: self._listens(self.port) and self._listens(self.learning_port))
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        with self._nameserver:
            assert not select.select([self._nameserver], [], [], 0)[0], "Rspamd used DNS"

    def _listens(self, port):
        assert self.process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

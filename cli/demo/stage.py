"""Start a temporary Redis server and worker for the demo, and clean up after them."""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import NamedTuple

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import PREFIX, Settings
from smsfilter.store.server.connection import Store
from smsfilter.store.server.embedded import EmbeddedServer


class Stage(NamedTuple):
    """Holds the connection to the demo's Redis server, its worker process and the worker's log."""

    store: Store
    worker: subprocess.Popen[bytes]
    log: Path

    def check_worker(self) -> None:
        if self.worker.poll() is not None:
            last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SmsFilterError(f"the demo's worker stopped: {last}")


@contextmanager
def throw_away_stage() -> Iterator[Stage]:
    """Start a temporary server and worker, and remove both afterwards.

    The user's settings are not read, so the demo cannot touch the user's server or model.
    """
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="smsfilter-demo-")))
        settings = Settings.model_construct(data_dir=folder.resolve())
        cleanup.callback(EmbeddedServer(settings.data_folder()).stop)
        # Standard error is discarded here, to hide the notice that the new Redis server has no
        # data.
        with redirect_stderr(io.StringIO()):
            store = Store(settings)
        with (folder / "worker.log").open("wb") as log:
            worker = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "smsfilter.cli",
                    "worker",
                    "--redis-url",
                    store.address.name,
                ],
                env={
                    name: value for name, value in os.environ.items() if not name.startswith(PREFIX)
                },
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        cleanup.callback(worker.wait)
        cleanup.callback(worker.kill)
        with store.plain_errors():
            yield Stage(store, worker, folder / "worker.log")

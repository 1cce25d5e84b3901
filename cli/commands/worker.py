import signal
from threading import Event
from typing import Any

import click

from smsfilter.cli.options import (
    example,
    model_options,
    outlive_the_terminal,
    server_options,
    threshold_options,
    tune_for_serving,
)
from smsfilter.config.logs import configure_logging
from smsfilter.config.settings import load_settings
from smsfilter.store.server.connection import Store


@click.command(epilog=example("smsfilter worker --redis-url redis://localhost:6379"))
@click.option("--drain", is_flag=True, help="Exit when nothing is left.")
@click.option("--compile-only", is_flag=True, help="Compile the kernels and exit. Needs no Redis.")
@click.option("--batch-size", metavar="N", help="Entries to take at a time [1024].")
@model_options
@threshold_options
@server_options
def worker(drain: bool, compile_only: bool, **flags: Any) -> None:
    """Run a worker, which scores messages, learns from labels and updates the metrics.

    You can run any number of workers. On SIGTERM or Ctrl-C, a worker finishes its current batch and
    stops. A restarted worker continues with the same model.
    """
    stop = Event()
    outlive_the_terminal()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stop.set())
    if compile_only:
        # For `--compile-only`, `stop` is set before the worker starts. The worker then only
        # compiles its numba kernels, and never connects to the dummy Redis URL.
        flags |= {"redis_url": "unix:///dev/null", "log_level": "warning"}
        stop.set()
    settings = load_settings(**flags)
    configure_logging(settings.log_level)
    store = Store(settings)

    # `Worker` is slow to import, so the signal handlers and the settings are set up first.
    from smsfilter.worker.daemon import Worker

    tune_for_serving()
    Worker(store, stop, drain=drain).run()

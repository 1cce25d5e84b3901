import signal
import sys
from importlib.resources import files
from typing import Any

import click

from smsfilter.cli.demo.show import run_demo
from smsfilter.cli.file_options import exit_if_skipped, file_options, open_file, take_read_options
from smsfilter.cli.options import example, json_option


@click.command(epilog=example("smsfilter demo", "smsfilter demo SMSSpamCollection"))
@click.argument("path", metavar="[FILE]", required=False)
@click.option("--serve", is_flag=True, help="Then leave the console running on live traffic.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="For --serve [8000].")
@json_option
@file_options
def demo(path: str | None, serve: bool, port: int, as_json: bool, **flags: Any) -> None:
    """Watch the filter learn from labelled messages and then stop a flood of scams.

    The demo runs a real Redis server, producer and worker in a temporary folder. Without FILE, it
    uses a sample that a language model wrote, which shows how the filter works but not how accurate
    it is.
    """
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        # On SIGTERM or SIGHUP, exit by raising `SystemExit`, so that the demo still stops its Redis
        # server and deletes its files.
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    sample = str(files("smsfilter.cli.demo") / "sample.tsv")
    with open_file(path or sample, take_read_options(flags)) as file:
        run_demo(file, is_sample=path is None, as_json=as_json, port=port if serve else None)
    exit_if_skipped(file)

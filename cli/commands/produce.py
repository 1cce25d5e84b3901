import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import click
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from smsfilter.cli.file_options import exit_if_skipped, file_options, open_file, take_read_options
from smsfilter.cli.options import example, json_option, open_store, server_options
from smsfilter.cli.output import error_console, note, note_state, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.logs import configure_logging
from smsfilter.producer.files.reader import COUNTS, FileRow, MessageFile
from smsfilter.producer.files.results import result_writer
from smsfilter.producer.sending.feed import feed
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.producer.sending.receipts import Receipt, Receipts
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.rows import may_lack_earlier_rows
from smsfilter.store.server.connection import Store


@click.command(
    epilog=example(
        "smsfilter produce labelled.csv", "smsfilter produce today.csv --wait --out scored.csv"
    )
)
@click.argument("path", metavar="FILE")
@click.option("--rate", type=float, metavar="N", help="Messages a second.")
@click.option("--no-labels", is_flag=True, help="Send the texts only, so that nothing is learned.")
@click.option("--wait", is_flag=True, help="Wait for the verdicts, and count what was new.")
@click.option(
    "--out", type=Path, metavar="FILE", help="Wait, and write the rows with their verdicts."
)
@json_option
@file_options
@server_options
def produce(
    path: str, rate: float | None, wait: bool, out: Path | None, as_json: bool, **flags: Any
) -> None:
    """Send the messages in FILE to the filter. If FILE is -, read standard input.

    FILE may instead hold ids and labels, for messages that were sent before. If you send a file
    again, the model learns only the rows that are new or changed.
    """
    if rate is not None and not 0 < rate < math.inf:
        raise click.BadParameter("it must be a number above 0", param_hint="--rate")
    outcomes: Counter[str] = Counter()
    with open_file(path, take_read_options(flags)) as file, open_store(flags) as store:
        _remember_earlier_rows(store)
        _send(file, store, rate, out, outcomes if wait or out else None)
        if not file.counts.total():
            raise SmsFilterError(f"{file.source.name} has no messages")
        summary = {"sent": file.counts.total() - file.counts["skipped"], "messages": file.messages}
        summary |= {name: file.counts[name] for name in COUNTS}
        if wait or out:
            summary |= {"new": 0, "duplicate": 0, "relabelled": 0} | outcomes
        if as_json:
            print_json(summary)
        else:
            (note if str(out) == "-" else say)(_in_words(summary, outcomes))
        note_state(read_metrics(store))
    exit_if_skipped(file)


def _remember_earlier_rows(store: Store) -> None:
    """Upgrade data from smsfilter 0.1, by recording which rows of users' files it has already sent.

    With that record, sending one of those files again does not teach the model its rows twice. The
    step is skipped if a worker has already done it.
    """
    if may_lack_earlier_rows(store) and store.redis.exists(store.keys.state, store.keys.input):
        from smsfilter.worker.learning.log_reader import caught_up

        # `from_0_1` is imported only when it is needed, because it is slow to import.
        from smsfilter.worker.upgrade.from_0_1 import remember_earlier_rows

        configure_logging("warning")
        remember_earlier_rows(store, lambda: caught_up(store))


def _send(
    file: MessageFile,
    store: Store,
    rate: float | None,
    out: Path | None,
    outcomes: Counter[str] | None,
) -> None:
    with ExitStack() as stack:
        write = stack.enter_context(result_writer(out, file)) if out else None
        progress = stack.enter_context(_progress_bar(file))
        receipts = Receipts(store, _WorkerWatch(store).look)

        def collect(found: Iterable[Receipt]) -> None:
            for receipt in found:
                assert outcomes is not None
                outcomes[receipt.status] += 1
                if write:
                    write(receipt)

        def on_sent(rows: list[FileRow], entry_ids: list[str]) -> None:
            sent = file.counts.total() - file.counts["skipped"]
            progress.update(progress.task_ids[0], completed=file.source.position, sent=sent)
            if outcomes is not None:
                collect(receipts.expect(rows, entry_ids))

        sender = InputWriter(store, cache(lambda obstacle: note(f"Waiting: {obstacle}")))
        feed(file, sender, store.settings.batch_size, rate, on_sent)
        collect(receipts.remaining())


@contextmanager
def _progress_bar(file: MessageFile) -> Iterator[Progress]:
    columns = TextColumn("{task.fields[sent]:,} sent"), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=error_console,
        transient=True,
        redirect_stdout=False,
        disable=not error_console.is_terminal,
    ) as progress:
        progress.add_task("", total=file.source.size, sent=0)
        yield progress


class _WorkerWatch:
    """Prints a note, at most once, if no worker is running while the command waits."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._look_at = 0.0

    def look(self) -> None:
        if time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + 1
            if not read_metrics(self._store).workers:
                note("No worker is running. Waiting for one: run `smsfilter worker` elsewhere.")
                self._look_at = float("inf")


def _in_words(summary: dict[str, int], outcomes: Counter[str]) -> str:
    kinds = [f"{summary[name]:,} {name.replace('_', ' ')}" for name in COUNTS[:-1] if summary[name]]
    line = f"Sent {summary['sent']:,}" + (f": {', '.join(kinds)}." if kinds else ".")
    if "new" in summary:
        names = dict.fromkeys(["new", "duplicate", "relabelled", *outcomes])
        line += f" Of these: {', '.join(f'{summary[name]:,} {name}' for name in names)}."
    return line

"""Run the demo's steps in order, and print their results."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.live import Live

from smsfilter.cli.demo.flood import print_flood, run_flood
from smsfilter.cli.demo.live import serve_live
from smsfilter.cli.demo.phishing import print_phishing, run_phishing
from smsfilter.cli.demo.stage import Stage, throw_away_stage
from smsfilter.cli.metrics_view import metrics_view, plain_table
from smsfilter.cli.output import COLOURS, console, figure, note, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.network import HostAndPort, listen
from smsfilter.producer import Client, Verdict
from smsfilter.producer.files.reader import FileRow, MessageFile
from smsfilter.producer.sending.feed import feed
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.producer.sending.receipts import wait_until_done
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.entries import Entry
from smsfilter.store.processes.workers import has_live_worker

EXAMPLES = (
    "Running late, can you order for me? I'll be there by 8",
    "Your verification code is 482913. Do not share it with anyone.",
    "Congratulations! You have won a £500 voucher. Call 09098790123 to claim now",
    "URGENT: your account is locked. Verify now at secure-login.example/x7",
)
_NEXT = """
Next, with your own messages:
  smsfilter evaluate labelled.csv    how well would it do?
  smsfilter worker                   start the daemon, and in another terminal:
  smsfilter produce labelled.csv     teach it
  smsfilter metrics --watch"""
# `_LENGTH_S` is how many seconds the demo spends sending its file, keyed by whether the output is a
# terminal. On a terminal the demo is slower, so that the user has time to watch.
_LENGTH_S = {True: 8, False: 2}
_MAX_PACED = 15_000
_REFRESH_S = {True: 0.1, False: 0.5}


def run_demo(file: MessageFile, *, is_sample: bool, as_json: bool, port: int | None) -> None:
    """Run the demo on a file. If `port` is given, finish by serving the console on that port."""
    with ExitStack() as stack:
        stage = stack.enter_context(throw_away_stage())
        store = stage.store
        listener = (
            None if port is None else stack.enter_context(listen(HostAndPort("127.0.0.1", port)))
        )
        note(f"Redis {store.address.name} (throw-away), namespace {store.settings.namespace}")
        if is_sample:
            note("The sample is model-written: its figures are no evidence of accuracy.")
        note("Starting a worker. The first start compiles the model, which takes some seconds.")
        while not has_live_worker(store):
            stage.check_worker()
            time.sleep(0.05)
        with _display(stage, as_json) as refresh:
            taught = _teach(stage, file, refresh)
        _print_results(stage, is_sample, as_json)
        if listener:
            serve_live(store, listener, taught)


def _teach(stage: Stage, file: MessageFile, refresh: Callable[[], None]) -> list[Entry]:
    """Send the file's messages, wait for the worker, and return the last messages sent."""
    rows = len(file.table.sample)
    rate = max(rows / _LENGTH_S[console.is_terminal], 20) if rows < _MAX_PACED else None
    last: deque[Entry] = deque(maxlen=_MAX_PACED)

    last_id = "0-0"

    def on_sent(sent: list[FileRow], entry_ids: list[str]) -> None:
        nonlocal last_id
        last_id = entry_ids[-1]
        last.extend(row.entry for row in sent if row.entry.text)
        refresh()

    def while_waiting() -> None:
        stage.check_worker()
        refresh()

    feed(file, InputWriter(stage.store), stage.store.settings.batch_size, rate, on_sent)
    if not file.messages:
        raise SmsFilterError(f"{file.source.name} has no messages")
    wait_until_done(stage.store, last_id, while_waiting=while_waiting)
    return list(last)


def _print_results(stage: Stage, is_sample: bool, as_json: bool) -> None:
    metrics = read_metrics(stage.store)
    with Client(settings=stage.store.settings) as client:
        verdicts = {text: client.classify(text) for text in EXAMPLES}
        flood, phishing = run_flood(stage, client), run_phishing(client)
    if as_json:
        examples = [
            {"text": text, "verdict": v.verdict, "score": v.score} for text, v in verdicts.items()
        ]
        print_json({"metrics": metrics, "examples": examples, "flood": flood, "phishing": phishing})
    else:
        console.print("", metrics_view(metrics), "", sep="\n")
        _print_examples(verdicts, is_sample)
        console.print()
        print_phishing(phishing)
        print_flood(flood, pause_s=2 * console.is_terminal)
        console.print(_NEXT.lstrip(), end="\n\n")


@contextmanager
def _display(stage: Stage, as_json: bool) -> Iterator[Callable[[], None]]:
    is_live, due_at = console.is_terminal and not as_json, 0.0

    def refresh() -> None:
        nonlocal due_at
        if time.monotonic() >= due_at:
            due_at = time.monotonic() + _REFRESH_S[is_live]
            m = read_metrics(stage.store)
            if is_live:
                live.update(metrics_view(m), refresh=True)
            else:
                rates = f"precision {figure(m.precision)}, recall {figure(m.recall)}"
                note(f"{m.learned:,} learned: {rates}, AUC {figure(m.auc)}")

    live = Live(console=console, auto_refresh=False, transient=True)
    if is_live:
        live.start()
    try:
        yield refresh
    finally:
        live.stop()


def _print_examples(verdicts: dict[str, Verdict], is_sample: bool) -> None:
    table = plain_table("Verdict", "Score", "A message that it has not seen", left=3)
    for text, verdict in verdicts.items():
        table.add_row(verdict.verdict, figure(verdict.score), text, style=COLOURS[verdict.verdict])
    console.print(table)
    if not is_sample and verdicts[EXAMPLES[1]].verdict != "ham":
        say(
            "A model doubts one-time codes until it is taught some. Teach it your own traffic.",
            "yellow",
        )

import sys
import time
from collections.abc import Iterator
from typing import Any

import click
from msgspec.structs import asdict
from rich.live import Live

from smsfilter.cli.metrics_view import metrics_view
from smsfilter.cli.options import example, json_option, open_store, patiently, server_options
from smsfilter.cli.output import console, note, print_json, warm_up_line
from smsfilter.store.connection import Store
from smsfilter.store.metrics import Metrics, read_metrics


@click.command(epilog=example("smsfilter metrics --watch", "smsfilter metrics --json | jq .recall"))
@click.option("--watch", is_flag=True, help="Refresh every second until Ctrl-C.")
@json_option
@server_options
def metrics(watch: bool, as_json: bool, **flags: Any) -> None:
    """Show the rolling figures, the confusion matrix, the backlog and the live workers.

    Any Redis client gets the same with HGETALL '{sms}:metrics'.
    """
    with open_store(flags) as store:
        now = read_metrics(store)
        if as_json and not now.ready:
            note(warm_up_line(now.spam_lessons, now.ham_lessons))
        if watch and console.is_terminal and not as_json:
            with Live(console=console, auto_refresh=False) as live:
                for reading in _readings(store):
                    live.update(metrics_view(reading), refresh=True)
        for reading in _readings(store) if watch else [now]:
            if as_json:
                print_json({name: v for name, v in asdict(reading).items() if v != ()})
            else:
                console.print(metrics_view(reading))
            sys.stdout.flush()


def _readings(store: Store) -> Iterator[Metrics]:
    while True:
        yield patiently(store, lambda: read_metrics(store))
        time.sleep(1)

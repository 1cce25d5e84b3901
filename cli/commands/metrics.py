import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import click
from msgspec.structs import asdict
from rich.live import Live

from smsfilter.cli.metrics_view import metrics_view
from smsfilter.cli.options import (
    example,
    json_option,
    open_store,
    patiently,
    server_options,
    typed_text,
)
from smsfilter.cli.output import console, note, print_json, warm_up_line
from smsfilter.producer.editors.customers import attention_lines
from smsfilter.store.figures.counts import HOURS_KEPT, Count, read_counts, summed
from smsfilter.store.figures.metrics import Metrics, read_metrics, some_customers
from smsfilter.store.policy.stored import read_policy
from smsfilter.store.server.connection import Store

_Reading = tuple[Metrics, list[Count], list[str]]


@click.command(epilog=example("smsfilter metrics --watch", "smsfilter metrics --json | jq .recall"))
@click.option("--watch", is_flag=True, help="Refresh every second until Ctrl-C.")
@click.option(
    "--hours", type=click.IntRange(1, HOURS_KEPT), default=24, metavar="N", help="Of counts [24]."
)
@click.option("--customer", type=typed_text, metavar="NAME", help="Count only this one's verdicts.")
@json_option
@server_options
def metrics(watch: bool, hours: int, customer: str | None, as_json: bool, **flags: Any) -> None:
    """Show the rolling figures, the counts of verdicts, the backlog and the live workers.

    Any Redis client gets the figures with HGETALL '{sms}:metrics'.
    """
    with open_store(flags) as store:

        def read() -> _Reading:
            figures, counts = read_metrics(store), summed(read_counts(store, hours, customer))
            notices = attention_lines(store, figures.customers_needing_attention)
            return (
                figures,
                counts,
                notices + figures.notices(some_customers(read_policy(store).blocking_more())),
            )

        first = now, _, notices = read()
        if as_json and not now.ready:
            note(warm_up_line(now.spam_lessons, now.ham_lessons))
        if as_json and now.out_of_memory:
            note(now.out_of_memory.description)
        for notice in notices if as_json else ():
            note(notice)
        if watch and console.is_terminal and not as_json:
            with Live(console=console, auto_refresh=False) as live:
                for reading in _readings(store, read):
                    live.update(metrics_view(*reading, hours), refresh=True)
        for figures, counts, notices in _readings(store, read) if watch else [first]:
            if as_json:
                document = asdict(figures) | {"counts": tuple(counts)}
                print_json({name: value for name, value in document.items() if value != ()})
            else:
                console.print(metrics_view(figures, counts, notices, hours))
            sys.stdout.flush()


def _readings(store: Store, read: Callable[[], _Reading]) -> Iterator[_Reading]:
    while True:
        yield patiently(store, read)
        time.sleep(1)

import sys
from functools import partial
from typing import Any

import click

from smsfilter.cli.options import example, json_option, open_store, patiently, server_options
from smsfilter.cli.output import COLOURS, console, print_json
from smsfilter.config.terminal import printable
from smsfilter.store.messages.entries import Verdict
from smsfilter.store.messages.verdicts import position_before_last, read_verdicts

_ON_A_TERMINAL = 20
_WAIT_MS = 1000


@click.command(
    epilog=example("smsfilter verdicts --follow", "smsfilter verdicts --json > all.jsonl")
)
@click.option("--follow", "-f", is_flag=True, help="Keep printing new verdicts until Ctrl-C.")
@click.option(
    "--last",
    type=click.IntRange(0),
    metavar="N",
    help="Only the newest [20 on a terminal, else all].",
)
@json_option
@server_options
def verdicts(follow: bool, last: int | None, as_json: bool, **flags: Any) -> None:
    """Print the verdicts, oldest first, one per line."""
    if last is None and console.is_terminal and not as_json:
        last = _ON_A_TERMINAL
    with open_store(flags) as store:
        position = "0-0" if last is None else position_before_last(store, last)
        while True:
            read = partial(read_verdicts, store, position, _WAIT_MS if follow else None)
            page, position = patiently(store, read) if follow else read()
            for verdict in page:
                (print_json if as_json else _print_line)(verdict)
            sys.stdout.flush()
            if not page and not follow:
                return


def _print_line(verdict: Verdict) -> None:
    name = click.style(f"{verdict.verdict:6}", COLOURS[verdict.verdict])
    reason = f"  ({verdict.reason})" if verdict.reason else ""
    campaign = f"  campaign {verdict.campaign}" if verdict.campaign else ""
    click.echo(f"{name}  {verdict.score:.4f}  {printable(verdict.id)}{reason}{campaign}")

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from rich.table import Table

from smsfilter.cli.campaign_view import campaigns_table
from smsfilter.cli.metrics_view import plain_table
from smsfilter.cli.options import customer_option, example, json_option, open_store, server_options
from smsfilter.cli.output import console, note, print_json, say
from smsfilter.config.terminal import printable
from smsfilter.producer.editors.customers import warning_if_unknown
from smsfilter.producer.files.writer import atomic_file
from smsfilter.producer.records.report import Share, Summary, Volume, make_report

_MAX_ROWS = 15


@click.command(
    epilog=example("smsfilter report", "smsfilter report --customer acme --out week.html")
)
@click.option("--days", type=click.IntRange(1, 90), default=7, metavar="N", help="The last N [7].")
@customer_option
@click.option("--out", type=Path, metavar="FILE", help="Write it as one HTML file.")
@json_option
@server_options
def report(days: int, customer: str | None, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Report on volumes, blocked messages, campaigns, corrections and quality.

    The report covers the last week, or the number of days that --days gives.
    """
    if customer is not None and not customer.strip():
        raise click.BadParameter("it is empty", param_hint="--customer")
    with open_store(flags) as store:
        made = make_report(store, days, customer)
        if not made.total.messages and (warning := warning_if_unknown(store, customer)):
            note(warning)
    if out:
        from smsfilter.web.console.templating import report_file

        with atomic_file(out, encoding="utf-8", errors="replace") as file:
            file.write(report_file(made))
        note(f"Wrote {out}.")
    if as_json:
        print_json(made)
    elif not out:
        _print(made)


def _print(made: Summary) -> None:
    say(f"The last {made.days} days" + (f", for {made.customer}" if made.customer else ""), "bold")
    if made.volumes_from_records:
        say("The volumes are of the messages that are still kept.")
    tables = [_volumes("Day (UTC)", [*made.by_day, made.total])]
    if made.total.messages:
        tables += [
            _volumes("Reason", made.by_reason),
            _volumes("Customer", made.customers_in_short(_MAX_ROWS)),
        ]
    tables += [campaigns_table(made.campaigns)] * bool(made.campaigns)
    console.print(*(part for table in tables for part in (table, "")), sep="\n")
    if made.total.delivered:
        say(
            f"Spam that was delivered while the filter was down: {made.total.delivered:,}.",
            "yellow",
        )
    say(
        f"Corrections, in the {made.records:,} messages that are still kept: "
        f"{made.blocked_ham:,} blocked were ham, and {made.missed_spam:,} delivered were spam."
    )
    console.print("", _shares(made.quality_title, made.fair_quality), sep="\n")


def _volumes(title: str, rows: Sequence[Volume]) -> Table:
    table = plain_table(title, "messages", "blocked", "unsure", "ham", "of unsure, shadow")
    for row in rows:
        figures = row.messages, row.spam, row.unsure, row.ham, row.shadow
        table.add_row(printable(row.name), *(f"{figure:,}" for figure in figures))
    return table


def _shares(title: str, shares: Sequence[Share]) -> Table:
    table = plain_table(title, "", "95% interval", "messages")
    for share in shares:
        table.add_row(share.name, *share.shown())
    return table

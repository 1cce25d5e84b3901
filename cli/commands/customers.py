from collections.abc import Sequence
from typing import Any

import click
from rich.table import Table

from smsfilter.cli.metrics_view import plain_table
from smsfilter.cli.options import example, json_option, open_store, server_options, typed_text
from smsfilter.cli.output import console, note, print_json, say
from smsfilter.config.terminal import printable, shown_time
from smsfilter.producer.editors.customers import (
    CustomerEditor,
    ShownCustomer,
    shown_count,
    side_by_side,
)
from smsfilter.store.customers.notices import shown_share

_ON_A_TERMINAL, _FIGURES_WIDTH = 20, 60
_name_argument = click.argument("name", type=typed_text)


@click.group(epilog=example("smsfilter customers list"))
def customers() -> None:
    """Compare each customer's recent traffic with its usual traffic.

    A customer is marked as needing attention when the share of its messages that are blocked jumps,
    when it sends a new domain or call-back number in bulk, or when its volume to a country jumps.
    The mark does not block any message. To stop a customer, run
    `smsfilter rules add block customer NAME --for 24h`.
    """


@customers.command("list", epilog=example("smsfilter customers list --search acme"))
@click.option("--search", type=typed_text, default="", metavar="TEXT", help="Part of a name.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="[20, or with --json all]")
@json_option
@server_options
def list_(search: str, limit: int | None, as_json: bool, **flags: Any) -> None:
    """List the customers, with their traffic in the last hour.

    Customers that need attention come first, and then the busiest.
    """
    limit = limit or (None if as_json else _ON_A_TERMINAL)
    with open_store(flags) as store:
        page = CustomerEditor(store).page(search=search, limit=limit)
    if as_json:
        print_json(page.customers)
    elif not page.total:
        note("No customer has such a name." if search else "No message has been counted yet.")
    else:
        console.print(_table(page.customers))
        for customer in page.customers:
            if customer.needs_attention:
                say(f"{customer.name} needs attention. {customer.summary()}", "yellow")
        if len(page.customers) < page.total:
            note(f"{len(page.customers):,} of {page.total:,} customers are shown.")


@customers.command(epilog=example("smsfilter customers show acme"))
@_name_argument
@json_option
@server_options
def show(name: str, as_json: bool, **flags: Any) -> None:
    """Compare a customer's last hour with its usual hour.

    The command also shows the customer's notices, which are warnings about unusual traffic.
    """
    with open_store(flags) as store:
        customer = CustomerEditor(store).show(name)
    if as_json:
        print_json(customer)
        return
    first, last = shown_time(customer.first_seen), shown_time(customer.last_seen)
    say(f"Customer {customer.name}, seen from {first} to {last}", "bold")
    if customer.suspension:
        say(f"{customer.about_suspension()} The rule is {customer.suspension.id}.", "red")
    for notice in customer.notices:
        state, style = (
            ("Dismissed", "dim") if notice.is_dismissed else ("Needs attention", "yellow")
        )
        say(f"{state}, from {shown_time(notice.since)}: {notice.why}", style)
    for title, rows in side_by_side(customer).items():
        table = plain_table(title, "Last hour", "Usual hour")
        for row in rows:
            table.add_row(*map(printable, row))
        console.print("", table)


@customers.command(epilog=example("smsfilter customers dismiss acme"))
@_name_argument
@click.option("--dry-run", is_flag=True, help="Only say which notices that would be.")
@json_option
@server_options
def dismiss(name: str, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Dismiss the warnings (notices) about a customer's unusual traffic.

    If the customer then does something else that is unusual, it gets a new notice.
    """
    with open_store(flags) as store:
        notices = CustomerEditor(store).dismiss(name, dry_run=dry_run)
    if as_json:
        print_json(notices)
        return
    for notice in notices:
        say(f"{'Would dismiss' if dry_run else 'Dismissed'}: {notice.why}")
    if not notices:
        note("This customer has no notice to dismiss.")


def _table(found: Sequence[ShownCustomer]) -> Table:
    table = plain_table("Customer", "Messages", "Usually", "Blocked", "Usually")
    table.add_column("Mostly", no_wrap=True, max_width=max(20, console.width - _FIGURES_WIDTH))
    for one in found:
        hours = one.last_hour, one.usual_hour
        table.add_row(
            "! " * one.needs_attention + printable(one.name) + " (suspended)" * one.is_suspended,
            *(shown_count(hour.messages) for hour in hours),
            *(shown_share(hour.blocked_share) for hour in hours),
            printable(one.last_hour.in_short()),
            style="bold yellow" if one.needs_attention else None,
        )
    return table

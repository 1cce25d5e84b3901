from typing import Any

import click
from msgspec.structs import asdict

from smsfilter.cli.message_view import print_preview
from smsfilter.cli.metrics_view import plain_table
from smsfilter.cli.options import (
    customer_option,
    dry_run_option,
    example,
    json_option,
    open_store,
    server_options,
)
from smsfilter.cli.output import console, note, print_json, say
from smsfilter.config.terminal import printable, shown_time
from smsfilter.producer.editors.policy import PolicyEditor
from smsfilter.store.figures.metrics import read_metrics, some_customers
from smsfilter.store.policy.stored import read_policy
from smsfilter.store.policy.terms import Terms, check_key, check_value, shown_value


@click.group(epilog=example("smsfilter policy set mode shadow"))
def policy() -> None:
    """Show or change the policy, which decides how a score becomes a verdict.

    A change takes effect on every worker at once. The policy has these keys:

    \b
    mode              block: block spam
                      rules: block only by rules and rulings
                      shadow: block nothing, and publish `spam` as `unsure`
    spam_threshold    the lowest score that gets the verdict `spam`
    unsure_threshold  the lowest score that gets the verdict `unsure`
    max_blocked_ham   the largest share of recent ham to block; spam_threshold
                      is raised as needed to keep within this share
    region            the country of numbers that have no country code, such as GB
    holds             on: a high score is not enough to block a message that is
                      unlike what the model was taught, or is a known
                      legitimate template (an established variant)
                      off: a high score blocks those messages too
    imitations        what to do with a copy of a real template that has a new
                      link or number, and claims to be from the real sender
                      block: block the copy
                      ask: let its score decide, and ask about it in review
    """


@policy.command(epilog=example("smsfilter policy show", "smsfilter policy show --customer acme"))
@customer_option
@json_option
@server_options
def show(customer: str | None, as_json: bool, **flags: Any) -> None:
    """Show the policy, and any values that are set for single customers."""
    with open_store(flags) as store:
        shown, metrics = PolicyEditor(store).show(customer), read_metrics(store)
        notices = metrics.notices(some_customers(read_policy(store).blocking_more()))
    if as_json:
        print_json(asdict(shown.terms) | {"customers": shown.customers})
        return
    table = plain_table("Key", "Value", "For", left=3)
    own = shown.customers.get(customer or "", {})
    for key, value in asdict(shown.terms).items():
        table.add_row(key, shown_value(key, value), printable(customer or "") * (key in own))
    for name, values in {}.items() if customer else shown.customers.items():
        for key, value in values.items():
            table.add_row(key, shown_value(key, value), printable(name))
    console.print(table)
    for notice in notices if metrics.workers and not customer else ():
        note(notice)


@policy.command(
    "set",
    epilog=example(
        "smsfilter policy set max_blocked_ham 0.1%",
        "smsfilter policy set mode shadow --customer acme",
    ),
    # Unknown options are taken as arguments, so that a VALUE such as -1 is reported as a wrong
    # value and not as an unknown flag.
    context_settings={"ignore_unknown_options": True},
)
@click.argument("key")
@click.argument("value")
@customer_option
@dry_run_option
@json_option
@server_options
def set_(
    key: str, value: str, customer: str | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Set the policy's KEY to VALUE. `smsfilter policy --help` lists the keys."""
    with open_store(flags) as store:
        if dry_run:
            print_preview(store, PolicyEditor(store).proposed(key, value, customer), as_json)
        else:
            _report(PolicyEditor(store).set(key, value, customer=customer), key, customer, as_json)
        customers = {} if customer else PolicyEditor(store).show().customers
    key = check_key(key)
    new = check_value(key, value)
    if others := [name for name, own in customers.items() if own.get(key, new) != new]:
        note(
            f"This leaves out {some_customers(others)}, with a value of their own. To include "
            f"one, run `smsfilter policy unset {key} --customer NAME`."
        )


@policy.command(epilog=example("smsfilter policy unset mode --customer acme"))
@click.argument("key")
@customer_option
@json_option
@server_options
def unset(key: str, customer: str | None, as_json: bool, **flags: Any) -> None:
    """Remove the value that was set for KEY.

    With --customer, that customer goes back to the namespace's value. Without --customer, the
    namespace goes back to the value in the workers' settings.
    """
    with open_store(flags) as store:
        _report(PolicyEditor(store).unset(key, customer=customer), key, customer, as_json)


@policy.command(epilog=example("smsfilter policy history --last 10"))
@click.option("--last", type=click.IntRange(1), default=10**6, metavar="N", help="Only the newest.")
@json_option
@server_options
def history(last: int, as_json: bool, **flags: Any) -> None:
    """List the changes to the policy and the rules, oldest first, with their times and authors."""
    with open_store(flags) as store:
        changes = PolicyEditor(store).history(last)
    if as_json:
        print_json(changes)
        return
    for entry in changes:
        click.echo(printable(f"{shown_time(entry.at)}  {entry.by}  {entry.change}"))
    if not changes:
        note("Nothing has been changed yet.")


def _report(terms: Terms, key: str, customer: str | None, as_json: bool) -> None:
    key, whose = check_key(key), f" for customer {customer}" if customer else ""
    if as_json:
        print_json(terms)
    else:
        say(f"{key} is {shown_value(key, getattr(terms, key))}{whose}.")

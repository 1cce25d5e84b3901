from typing import Any

import click

from smsfilter.cli.message_view import print_preview
from smsfilter.cli.options import (
    dry_run_option,
    example,
    json_option,
    open_store,
    rule_options,
    server_options,
    typed_text,
)
from smsfilter.cli.output import note, print_json, say
from smsfilter.cli.rule_import import import_rules
from smsfilter.config.terminal import printable
from smsfilter.producer.editors.customers import warning_if_unknown
from smsfilter.producer.editors.policy import PolicyEditor, RuleEditor


@click.group(epilog=example("smsfilter rules add block domain parcel-fee.example --for 7d"))
def rules() -> None:
    """Manage the rules that block or allow messages, whatever their scores.

    A change takes effect on every worker at once.
    """


@rules.command(
    epilog=example(
        "smsfilter rules add block sender '+4470*' --for 24h",
        "smsfilter rules add block customer acme --for 2h --note 'account taken over'",
        "smsfilter rules add reserve sender NovaBank --customer nova",
        "smsfilter rules add allow sender MyBank --customer acme --note 'verified route'",
    )
)
@click.argument("action", metavar="block|allow|reserve")
@click.argument("kind")
@click.argument("value", type=typed_text)
@rule_options
@dry_run_option
@json_option
@server_options
def add(
    action: str,
    kind: str,
    value: str,
    customer: str | None,
    expires_in: str | None,
    remark: str | None,
    dry_run: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Add a rule. If a block rule and an allow rule both match, the message is blocked.

    These are the kinds of rule, and what each one matches:

    \b
    block sender     a number, a short code, a name, a PREFIX* or *@mail.example
    block recipient  a number, a PREFIX* or a country code, such as +43
    block customer   every message of that account
    block domain     a domain in the text, with its subdomains; or an ending: *.top
    block number     a phone number in the text, however it is written
    block phrase     whole words in the text, in upper or lower case
    allow sender     as for `block sender`; anyone can forge a sender, so allow
                     only senders that your gateway verifies
    allow recipient  as for `block recipient`
    reserve sender   a sender name; only the customers for which it is reserved
                     (--customer) may use that name or a look-alike
    """
    fields: dict[str, Any] = {"action": action, "kind": kind, "value": value}
    fields |= {"customer": customer, "expires_in": expires_in, "note": remark}
    with open_store(flags) as store:
        change = RuleEditor(store).proposed(fields)
        whose = change.rule.named_customer if change.rule else None
        if warning := warning_if_unknown(store, whose):
            note(warning)
        if dry_run:
            print_preview(store, change, as_json)
            return
        rule = RuleEditor(store).add(**fields)
        terms = PolicyEditor(store).show(None if rule.action == "reserve" else whose).terms
    if as_json:
        print_json(rule)
    else:
        say(f"Added rule {rule.id}: {rule.describe(in_full=True)}")
        if rule.replaced:
            say(f"It replaces {rule.replaced.describe()}.")
    if terms.mode == "shadow" and rule.action != "allow":
        note("In shadow mode no rule blocks. With `smsfilter policy set mode rules`, they do.")


@rules.command("list", epilog=example("smsfilter rules list", "smsfilter rules list --json"))
@click.option(
    "--customer", type=typed_text, metavar="NAME", help="Those that bear on this customer."
)
@json_option
@server_options
def list_(customer: str | None, as_json: bool, **flags: Any) -> None:
    """List the rules, oldest first, each with how many messages it has decided."""
    with open_store(flags) as store:
        found = [r for r in RuleEditor(store).list() if not customer or r.concerns(customer)]
    if as_json:
        print_json(found)
    elif found:
        lines = (f"{r.id}  {r.hits:>7,} hits  {r.describe(in_full=True)}" for r in found)
        click.echo("\n".join(map(printable, lines)))
    else:
        note("There are no rules.")


@rules.command(epilog=example("smsfilter rules remove 3f2a9c01d4e7"))
@click.argument("rule_id", metavar="ID", type=typed_text)
@json_option
@server_options
def remove(rule_id: str, as_json: bool, **flags: Any) -> None:
    """Remove a rule."""
    with open_store(flags) as store:
        rule = RuleEditor(store).remove(rule_id)
    if as_json:
        print_json(rule)
    else:
        say(f"Removed rule {rule.id}: {rule.describe()}")


rules.add_command(import_rules)

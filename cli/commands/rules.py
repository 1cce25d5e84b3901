from itertools import islice
from pathlib import Path
from typing import Any

import click

from smsfilter.cli.message_view import print_preview
from smsfilter.cli.options import (
    customer_option,
    dry_run_option,
    example,
    json_option,
    open_store,
    server_options,
    together,
    typed_text,
)
from smsfilter.cli.output import note, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.terminal import printable
from smsfilter.producer.policy import BadRulesError, RuleEditor
from smsfilter.producer.records.preview import of_a_rule
from smsfilter.store.policy.rules import MAX_RULES

_MAX_REPORTED = 100

_about_options = together(
    customer_option,
    click.option("--for", "expires_in", metavar="TIME", help="Until then: 30m, 24h, 7d and so on."),
    click.option("--note", "remark", type=typed_text, metavar="TEXT", help="Why it is there."),
)


@click.group(epilog=example("smsfilter rules add block domain parcel-fee.example --for 7d"))
def rules() -> None:
    """Rules decide before the score does. A change reaches every worker at once."""


@rules.command(
    epilog=example(
        "smsfilter rules add block sender '+4470*' --for 24h",
        "smsfilter rules add allow sender MyBank --customer acme --note 'verified route'",
    )
)
@click.argument("action", metavar="block|allow")
@click.argument("kind")
@click.argument("value", type=typed_text)
@_about_options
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

    \b
    block sender     a number, a short code or a name; with * at its end, a prefix
    block domain     in the text, with its subdomains
    block number     in the text, however it is written
    block phrase     whole words, in any case
    allow sender     anyone can forge one, so allow only what your gateway verifies
    allow recipient
    """
    fields: dict[str, Any] = {"action": action, "kind": kind, "value": value}
    fields |= {"customer": customer, "expires_in": expires_in, "note": remark}
    with open_store(flags) as store:
        if dry_run:
            print_preview(store, of_a_rule(store, fields)[0], as_json)
            return
        rule = RuleEditor(store).add(**fields)
    if as_json:
        print_json(rule)
    else:
        say(f"Added rule {rule.id}: {rule.describe(in_full=True)}")


@rules.command("list", epilog=example("smsfilter rules list", "smsfilter rules list --json"))
@click.option("--customer", type=typed_text, metavar="NAME", help="Those that apply to this one.")
@json_option
@server_options
def list_(customer: str | None, as_json: bool, **flags: Any) -> None:
    """List the rules, oldest first, each with how many messages it has decided."""
    with open_store(flags) as store:
        found = [
            r for r in RuleEditor(store).list() if not customer or r.customer in (None, customer)
        ]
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


@rules.command(
    "import",
    epilog=example(
        "smsfilter rules import rules.csv", "smsfilter rules import hosts.txt --kind domain"
    ),
)
@click.argument("path", metavar="FILE")
@click.option("--kind", metavar="KIND", help="FILE is a list of values of this kind.")
@click.option("--allow", is_flag=True, help="Allow those values, and do not block them.")
@_about_options
@click.option("--encoding", metavar="NAME", help="The file's encoding [detected].")
@click.option("--sheet", type=typed_text, metavar="NAME", help="Of a workbook; or a file of a zip.")
@json_option
@server_options
def import_(
    path: str, kind: str | None, allow: bool, remark: str | None, as_json: bool, **flags: Any
) -> None:
    """Add the rules in FILE. If one is bad, none is added. - is standard input.

    FILE has lines such as `block domain evil.example`, or it is CSV, TSV, xlsx or JSON with the
    columns action, kind and value, and any of customer, expires_in and note.
    """
    from smsfilter.producer.files.rule_file import read_rule_file  # It is slow to import.

    given = {name: flags.pop(name) for name in ("customer", "expires_in")} | {"note": remark}
    given |= {"action": "allow" if allow else "block"} if kind or allow else {}
    read = read_rule_file(path, kind and kind.lower(), flags.pop("encoding"), flags.pop("sheet"))
    rows = [*islice(read, MAX_RULES + 1)]
    if not rows:
        raise SmsFilterError(f"{path} has no rules")
    with open_store(flags) as store:
        try:
            added = RuleEditor(store).add_many((given | f for _, f in rows), source=Path(path).name)
        except BadRulesError as error:
            for index, problem in islice(error.problems.items(), _MAX_REPORTED):
                note(f"{path}, line {rows[index][0]}: {problem}")
            raise SmsFilterError(
                f"nothing was imported: {len(error.problems):,} of {len(rows):,} rules are bad"
            ) from None
    if as_json:
        print_json({"imported": len(added)})
    else:
        say(f"Imported {len(added):,} {'rule' if len(added) == 1 else 'rules'}.")

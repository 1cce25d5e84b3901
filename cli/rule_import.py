"""The command `rules import`."""

from itertools import islice
from pathlib import Path
from typing import Any

import click

from smsfilter.cli.options import (
    example,
    json_option,
    open_store,
    rule_options,
    server_options,
    typed_text,
)
from smsfilter.cli.output import note, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.policy import BadRulesError, RuleEditor
from smsfilter.store.policy.rules import MAX_RULES

_MAX_REPORTED = 100


@click.command(
    "import",
    epilog=example(
        "smsfilter rules import rules.csv", "smsfilter rules import hosts.txt --kind domain"
    ),
)
@click.argument("path", metavar="FILE")
@click.option("--kind", metavar="KIND", help="FILE is a list of values of this kind.")
@click.option("--allow", is_flag=True, help="Allow those values, and do not block them.")
@rule_options
@click.option("--encoding", metavar="NAME", help="The file's encoding [detected].")
@click.option("--sheet", type=typed_text, metavar="NAME", help="Of a workbook; or a file of a zip.")
@json_option
@server_options
def import_rules(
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

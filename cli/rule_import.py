"""Define the command `smsfilter rules import`, which adds rules from a file."""

import gc
import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import click

from smsfilter.cli.options import (
    confirmed,
    example,
    json_option,
    open_store,
    rule_options,
    server_options,
    typed_text,
)
from smsfilter.cli.output import note, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.editors.policy import RuleEditor
from smsfilter.producer.editors.rule_import import Conflict, ImportPlan, plan_import
from smsfilter.producer.files.rules.listed import Listed, RuleFile
from smsfilter.store.policy.rules import KINDS, MAX_RULES, Rule, check_words, duration_ms

# At most `_MAX_REPORTED` problems in a file are printed individually. A dry run prints at most
# `_MAX_SHOWN` rules.
_MAX_REPORTED, _MAX_SHOWN = 100, 20
# If many lines of a block list have the same problem, only `_MAX_ALIKE` of those lines are printed.
_MAX_ALIKE = 20


@click.command(
    "import",
    epilog=example(
        "smsfilter rules import rules.csv",
        "smsfilter rules import hosts.txt --for 7d --dry-run",
        "smsfilter rules import numbers.csv --kind sender",
    ),
)
@click.argument("path", metavar="FILE")
@click.option("--kind", metavar="KIND", help="FILE is a list of values of this kind.")
@click.option("--allow", is_flag=True, help="Allow those values, and do not block them.")
@rule_options
@click.option("--dry-run", is_flag=True, help="Only say what would be imported.")
@click.option("--block-established", is_flag=True, help="Also block what established variants use.")
@click.option("--encoding", metavar="NAME", help="The file's encoding [detected].")
@click.option("--sheet", type=typed_text, metavar="NAME", help="Of a workbook; or a file of a zip.")
@json_option
@server_options
def import_rules(
    path: str,
    kind: str | None,
    allow: bool,
    remark: str | None,
    dry_run: bool,
    block_established: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Add the rules in FILE, which is a block list or a file of full rules.

    If FILE is -, standard input is read.

    A block list is a hosts file, an Adblock list, or a list or table of links, domains or numbers.
    Each value in it becomes a rule. A line that cannot be used is reported and skipped, and the
    exit status is then 3.

    Full rules are lines such as `block domain evil.example`, or CSV, TSV, xlsx or JSON with the
    columns action, kind and value, and optionally customer, expires_in and note. If any full rule
    is invalid, no rule is added.
    """
    # `file_options` is slow to import, so it is imported only when this command runs.
    from smsfilter.cli.file_options import ROWS_SKIPPED

    # Turn off garbage collection to save time. Importing a long list creates many objects, but no
    # reference cycles to collect.
    gc.disable()
    kind = kind and kind.strip().lower()
    given = {name: flags.pop(name) for name in ("customer", "expires_in")} | {"note": remark}
    _check_flags(kind, allow, given)
    file, entries = _read(path, kind, flags.pop("encoding"), flags.pop("sheet"))
    given |= {"action": "allow" if allow else "block"} if file.is_list or kind or allow else {}
    given |= {"kind": kind} if kind else {}
    with open_store(flags) as store:
        plan = plan_import(store, entries, given)
        _name_problems(path, plan, file)
        _name_conflicts(path, plan.conflicts)
        may_ask = not (dry_run or as_json) and sys.stdin.isatty() and sys.stderr.isatty()
        is_agreed = not plan.conflicts or block_established
        is_agreed = is_agreed or (may_ask and confirmed("Block these too?"))
        if not (is_agreed or file.is_list):
            raise SmsFilterError(
                "nothing was imported: take out the rules that established variants use, or add "
                "--block-established"
            )
        held = set() if is_agreed else {conflict.rule.id for conflict in plan.conflicts}
        rules = [rule for rule in plan.rules.values() if rule.id not in held]
        if rules and not dry_run:
            RuleEditor(store).add_checked(rules, source=Path(path).name)
    counts = {
        "imported": len(rules),
        "replaced": len(plan.existing.keys() - held),
        "passed_over": len({line for line, _ in plan.problems}),
        "held_back": len(held),
    }
    if as_json:
        print_json(counts)
    else:
        _print_result(rules, counts, dry_run)
    if plan.problems or held:
        raise click.exceptions.Exit(ROWS_SKIPPED)


def _check_flags(kind: str | None, allow: bool, given: dict[str, Any]) -> None:
    """Raise an error if a command-line flag has an invalid value.

    Checking the flags first gives one error, and not the same error for every line of the file.
    """
    kinds = KINDS["allow"] if allow else sorted({one for ones in KINDS.values() for one in ones})
    if kind and kind not in kinds:
        raise SmsFilterError(f"{'with --allow, ' * allow}--kind must be one of {', '.join(kinds)}")
    if given["expires_in"] is not None:
        duration_ms(given["expires_in"])
    if given["customer"] is not None:
        check_words("customer", given["customer"])
    if given["note"]:
        check_words("note", given["note"])


def _read(
    path: str, kind: str | None, encoding: str | None, sheet: str | None
) -> tuple[RuleFile, list[Listed]]:
    # `rule_file` is slow to import, so it is imported only when a file is read.
    from smsfilter.producer.files.rule_file import open_rule_file

    with open_rule_file(path, kind, encoding, sheet) as file:
        entries = [*islice(file.entries, MAX_RULES + 1)]
    if len(entries) > MAX_RULES:
        raise SmsFilterError(f"{path} is over the limit of {MAX_RULES:,} rules")
    if not entries:
        raise SmsFilterError(f"{path} has no rules")
    return file, entries


def _name_problems(path: str, plan: ImportPlan, file: RuleFile) -> None:
    """Print the lines of the file that could not be turned into rules, each with its problem.

    In a block list, which has only the values to block, bad lines are skipped. In a file that gives
    each rule's action and kind, any bad line raises an error. So does a file with no good line.
    """
    if file.ignored_columns:
        note(f"Ignored columns: {', '.join(file.ignored_columns)}")
    named, unnamed = Counter[str](), Counter[str]()
    for line, problem in plan.problems:
        is_repeated = file.is_list and named[problem] >= _MAX_ALIKE
        if is_repeated or named.total() >= _MAX_REPORTED:
            unnamed[problem] += 1
        else:
            named[problem] += 1
            note(f"{path}, line {line}: {problem}")
    for problem, count in unnamed.most_common(_MAX_SHOWN):
        note(f"{path}, {_counted(count, 'more line')}: {problem}")
    if plan.problems and not file.is_list:
        raise SmsFilterError(f"nothing was imported: {_counted(len(plan.problems), 'bad rule')}")
    if not plan.rules:
        raise SmsFilterError(f"nothing was imported: no line of {path} can be used")


def _name_conflicts(path: str, conflicts: list[Conflict]) -> None:
    for line, rule, (largest, *others) in conflicts[:_MAX_REPORTED]:
        note(
            f"{path}, line {line}: `{rule.describe()}` could block the established variant "
            f"{largest.id}, with {_counted(largest.size, 'message')} {largest.describe()}"
            + f", and {len(others):,} more"
            * bool(others)
        )
    if len(conflicts) > _MAX_REPORTED:
        note(f"So could {_counted(len(conflicts) - _MAX_REPORTED, 'more rule')}.")


def _print_result(rules: list[Rule], counts: dict[str, int], dry_run: bool) -> None:
    if dry_run:
        for rule in rules[:_MAX_SHOWN]:
            say(rule.describe(in_full=True))
        if len(rules) > _MAX_SHOWN:
            say(f"… and {len(rules) - _MAX_SHOWN:,} more")
    replaced = f", replacing the note and expiry of {_counted(counts['replaced'], 'existing rule')}"
    done = "Would import" if dry_run else "Imported"
    say(f"{done} {_counted(len(rules), 'rule')}{replaced * bool(counts['replaced'])}.")
    if counts["passed_over"]:
        say(f"Passed over {_counted(counts['passed_over'], 'line')}.")
    if counts["held_back"]:
        say(
            f"Held back {_counted(counts['held_back'], 'rule')} that could block established "
            "variants. To block those too, add --block-established."
        )
    if dry_run:
        note("Nothing has been changed.")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"

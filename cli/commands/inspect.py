from itertools import islice
from typing import Any

import click

from smsfilter.cli.file_options import exit_if_skipped, file_options, open_file, take_read_options
from smsfilter.cli.metrics_view import named_values
from smsfilter.cli.options import example, json_option
from smsfilter.cli.output import console, print_json, say
from smsfilter.producer.files.reader import COUNTS

_SHOWN, _SHOWN_LENGTH = 3, 70


@click.command(epilog=example("smsfilter inspect export.xlsx"))
@click.argument("path", metavar="FILE")
@click.option("--no-labels", is_flag=True, help="Read the texts only.")
@json_option
@file_options
def inspect(path: str, as_json: bool, **flags: Any) -> None:
    """Show the format, the columns and the kinds of row that are detected in FILE.

    Nothing is sent to the filter.
    """
    with open_file(path, take_read_options(flags)) as file:
        rows = iter(file)
        first = [row.entry for row in islice(rows, _SHOWN)]
        for _ in rows:
            pass

    table = file.table
    found = {
        "format": table.format,
        "encoding": table.encoding,
        "separator": table.separator,
        "header_line": table.header_line or None,
        **{
            f"{role}_column": None if index is None else file.sample.describe(index)
            for role, index in file.columns.by_field.items()
        },
        "messages": file.messages,
        **{name: file.counts[name] for name in COUNTS},
    }
    if as_json:
        print_json(
            found | {"first": [{"label": entry.label, "text": entry.text} for entry in first]}
        )
    else:
        shown = {
            name.replace("_", " ").capitalize(): f"{value:,}"
            if isinstance(value, int)
            else value or "-"
            for name, value in found.items()
        }
        console.print(named_values(shown), "")
        for entry in first:
            say(f"{entry.label or '-':6} {(entry.text or entry.id)[:_SHOWN_LENGTH]}")
    exit_if_skipped(file)

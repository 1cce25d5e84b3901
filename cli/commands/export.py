from pathlib import Path
from typing import Any

import click

from smsfilter.cli.asking import Asker
from smsfilter.cli.options import example, json_option, open_store, server_options
from smsfilter.cli.output import note, print_json, say
from smsfilter.producer.files.writer import EXPORT_COLUMNS, row_writer
from smsfilter.producer.records.export import labelled_rows


@click.command(epilog=example("smsfilter export labelled.csv"))
@click.argument("path", metavar="FILE", type=Path)
@json_option
@server_options
def export(path: Path, as_json: bool, **flags: Any) -> None:
    """Write the labelled messages to a .csv, .tsv or .jsonl FILE that `produce` can read.

    The file is readable only by your user. If FILE is -, the messages go to standard output.
    """
    count = 0
    with open_store(flags) as store, row_writer(path, EXPORT_COLUMNS, private=True) as write:
        for row in labelled_rows(store, Asker(store)):
            write(row)
            count += 1
    if as_json and str(path) != "-":
        print_json({"exported": count, "file": str(path)})
    else:
        (note if str(path) == "-" else say)(f"Exported {count:,} labelled messages to {path}.")

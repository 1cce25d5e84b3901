"""Define the options and the warnings that are shared by all commands that read a user's file."""

from dataclasses import fields
from typing import Any

import click

from smsfilter.cli.options import LabelChoice, together, typed_text
from smsfilter.cli.output import note
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.options import ReadOptions, column_option
from smsfilter.producer.files.reader import MessageFile
from smsfilter.store.messages.message import FIELDS

# `ROWS_SKIPPED` is the exit status of a command that skipped some rows of its file.
ROWS_SKIPPED = 3
_MAX_REPORTED = 100


def _values(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(value for values in given for value in values.split(",") if value.strip())


file_options = together(
    *(
        click.option(
            column_option(name),
            metavar="NAME",
            type=typed_text,
            help=f"The {name} column, or its number.",
        )
        for name in FIELDS
    ),
    *(
        click.option(
            f"--{label}-labels",
            metavar="A,B",
            type=typed_text,
            multiple=True,
            callback=_values,
            help=f"Values that mean {label}.",
        )
        for label in ("spam", "ham")
    ),
    click.option("--label", type=LabelChoice("spam", "ham"), help="Give every row this label."),
    click.option("--encoding", metavar="NAME", help="The file's encoding [detected]."),
    click.option(
        "--sheet", type=typed_text, metavar="NAME", help="Of a workbook; or a file of a zip."
    ),
    click.option("--plain", is_flag=True, help="Read each line as one unlabelled message."),
)


def take_read_options(flags: dict[str, Any]) -> ReadOptions:
    """Remove the options for reading a file from `flags`, and return them as `ReadOptions`.

    The other flags, such as `redis_url`, stay in `flags`.
    """
    if flags["label"] and flags.get("no_labels"):
        raise click.UsageError("--label and --no-labels exclude each other")
    names = [field.name for field in fields(ReadOptions) if field.name in flags]
    columns = {name: given for name in FIELDS if (given := flags.pop(f"{name}_column"))}
    return ReadOptions(columns, **{name: flags.pop(name) for name in names})


def open_file(path: str, options: ReadOptions) -> MessageFile:
    def report(problem: str) -> None:
        if file.counts["skipped"] <= _MAX_REPORTED:
            note(problem)

    file = MessageFile(path, options, report)
    for notice in file.notices:
        note(notice)
    return file


def refuse_unlabelled(file: MessageFile) -> None:
    if not file.counts["spam"] + file.counts["ham"]:
        raise SmsFilterError(
            f"{file.source.name} has no labels; see `smsfilter inspect`, --label-column and --label"
        )


def exit_if_skipped(*files: MessageFile) -> None:
    if skipped := sum(file.counts["skipped"] for file in files):
        shown = f" (the first {_MAX_REPORTED} are listed)" if skipped > _MAX_REPORTED else ""
        note(f"Bad rows skipped: {skipped:,}{shown}.")
        for file in (file for file in files if file.has_unread_rest):
            note(f"{file.source.name} was not read to its end, so more messages may be missing.")
        raise click.exceptions.Exit(ROWS_SKIPPED)

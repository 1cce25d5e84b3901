"""Write results: CSV and TSV that are safe to open in a spreadsheet, and JSON Lines."""

import csv
import json
import os
import re
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.terminal import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠")

RESULT_COLUMNS = ["score", "verdict", "status"]
EXPORT_COLUMNS = ["id", "label", "text", "sender", "recipient", "customer", "sent_at", "audit"]
# `_is_fragile` matches a value that a spreadsheet would alter on opening the file, by rounding it,
# dropping its leading zeros, or converting it to a date or a boolean.
_is_fragile = re.compile(r"(?i)'*(?:0\d+|\d{12,}|\d+e\d+|\d+(?:[.,:/-]\d+)+|true|false)").fullmatch
WriteRow = Callable[[Sequence[object]], object]


@contextmanager
def atomic_file(
    path: Path, mode: str = "w", *, private: bool = False, **options: Any
) -> Iterator[IO[Any]]:
    """Open a file for writing so that it appears whole or not at all. "-" is standard output."""
    if str(path) == "-":
        yield sys.stdout.buffer if "b" in mode else sys.stdout
        return
    is_device = path.exists() and not path.is_file()
    target = path if is_device else path.resolve()
    draft = path if is_device else target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open(mode, **options) as file:
            if private and not is_device:
                draft.chmod(0o600)
            yield file
            if not is_device:
                file.flush()
                os.fsync(file.fileno())
        if not is_device:
            draft.replace(target)
    except OSError as error:
        raise SmsFilterError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_device and draft.exists():
            draft.unlink()


@contextmanager
def row_writer(
    path: Path, names: Sequence[str], *, is_ascii: bool = False, private: bool = False
) -> Iterator[WriteRow]:
    """Yield a function that writes one row to `path`, in the format of the path's extension.

    The known extensions are .json, .jsonl, .ndjson and .tsv. Other files are written as CSV.
    """
    ending = path.suffix.lower()
    if ending in (".xlsx", ".xls", ".gz"):
        raise SmsFilterError(f"cannot write {path}: name a .csv, .tsv or .jsonl file")
    if ending in (".jsonl", ".json", ".ndjson"):
        is_array = ending == ".json"
        separators = chain(["\n" * is_array], repeat(",\n" if is_array else "\n"))
        with atomic_file(
            path, private=private, encoding="utf-8", errors="backslashreplace"
        ) as file:
            is_ascii = _may_be_seen(file)
            file.write("[" * is_array)
            yield lambda values: file.write(
                next(separators)
                + json.dumps(dict(zip(names, values, strict=True)), ensure_ascii=is_ascii)
            )
            file.write("\n]\n" if is_array else "\n")
        return
    # UTF-8 output starts with a byte-order mark, because without it Excel reads the file in the
    # computer's local code page.
    encoding = "ascii" if is_ascii else "utf-8-sig"
    with atomic_file(
        path, private=private, encoding=encoding, errors="replace", newline=""
    ) as file:
        writer = csv.writer(file, delimiter="\t" if ending == ".tsv" else ",")
        cell = _as_shown_cell if _may_be_seen(file) else as_text_cell
        cell = as_export_cell if names == EXPORT_COLUMNS and cell is as_text_cell else cell
        writer.writerow(map(cell, names))
        yield lambda values: writer.writerow(map(cell, values))


def export_lines(
    names: Sequence[str], rows: Iterable[Sequence[object]], *, is_json: bool
) -> Iterator[str]:
    """Yield exported rows as lines of CSV or JSON Lines, for an HTTP download."""
    if is_json:
        return (json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
    # `as_line` returns a row as a line of CSV, without writing it anywhere. The CSV writer is given
    # a fake file whose `write` just returns the line, and `writerow` passes that result on.
    as_line = csv.writer(SimpleNamespace(write=str)).writerow
    return chain(["\ufeff", as_line(names)], (as_line(map(as_export_cell, row)) for row in rows))


def _may_be_seen(file: IO[Any]) -> bool:
    """Return whether output to `file` may be shown on a terminal.

    Only a regular file is known not to be shown. A pipe, for example, may lead to a terminal.
    """
    return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _as_shown_cell(value: object) -> object:
    return as_text_cell(printable(value, keep="\t\n") if isinstance(value, str) else value)


def as_text_cell(value: object) -> object:
    """Put a quote before a text that a spreadsheet would otherwise run as a formula.

    >>> as_text_cell("=1+1"), as_text_cell(-1)
    ("'=1+1", -1)
    """
    return f"'{value}" if isinstance(value, str) and _needs_quote(value) else value


def as_export_cell(value: object) -> object:
    """Prefix a cell with an apostrophe if a spreadsheet would run it as a formula or alter it.

    For example, a spreadsheet would round a long id, or drop a phone number's leading zero.
    """
    return f"'{value}" if isinstance(value, str) and _is_fragile(value) else as_text_cell(value)


def from_export_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_fragile(cell) else from_text_cell(cell)


def from_text_cell(cell: str) -> str:
    """Remove the apostrophe that `as_text_cell` puts before a cell that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _needs_quote(cell) else cell


def _needs_quote(text: str) -> bool:
    return text.lstrip("' \n").startswith(_FORMULA_STARTS)

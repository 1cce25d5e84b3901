"""Define `Table`, which the reader of every file format returns: rows of cells, as strings."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from smsfilter.config.errors import SmsFilterError

MAX_COLUMNS = 1000
TOO_WIDE = f"it has more than {MAX_COLUMNS:,} columns"
# If a bad row makes the rest of a file unreadable, the reader appends `REST_UNREAD` to that row's
# error message.
REST_UNREAD = "the rest could not be read"
_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_LENGTH = 20_000, 200_000, 2**22
# Spreadsheets keep only 15 digits, so a number of `_EXACT` or more has lost its last digits.
_EXACT = 1e15


class Row(NamedTuple):
    """One row of a file: its line or row number, and its cells or the reason it is unreadable."""

    line: int
    cells: list[str]
    problem: str | None = None

    @property
    def is_empty(self) -> bool:
        return not self.problem and not "".join(self.cells).strip()


@dataclass
class Table:
    """A file's rows, together with its detected format, encoding, separator and column names."""

    format: str
    rows: Iterator[Row]  # `rows` yields the file's rows from the start, including the header row.
    # `sample` holds the first rows with data, which are used to work out what each column is.
    sample: list[Row]
    names: list[str] = field(default_factory=list)
    # `unit` is the word before a row's number in error messages: "line", "row" or "item".
    unit: str = "line"
    header_line: int = 0
    encoding: str | None = None
    separator: str | None = None
    # If `ids_are_chosen` is True, the file's ids are used even if they look like row numbers. It is
    # True for a JSON file whose ids are strings, or which holds only late labels.
    ids_are_chosen: bool = False
    notices: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, format: str, rows: Iterator[Row], names: Iterable[str] = (), unit: str = "row"
    ) -> "Table":
        """Make a table from an iterator of rows, reading the first rows at once as its `sample`."""
        ahead = read_ahead(rows)
        return cls(format, chain(ahead, rows), with_data(ahead), [*names], unit)


def read_ahead(rows: Iterator[Row]) -> list[Row]:
    """Consume and return the first non-empty rows, as a sample for identifying the columns."""
    found, cells, length = list[Row](), 0, 0
    for row in rows:
        if not row.is_empty:
            found.append(row)
            cells, length = cells + len(row.cells), length + sum(map(len, row.cells))
            if len(found) == _SAMPLE_ROWS or cells > _SAMPLE_CELLS or length > _SAMPLE_LENGTH:
                break
    return found


def with_data(rows: list[Row]) -> list[Row]:
    """Return the rows that were read without an error.

    Raise if every row has an error, because then the file is not in the expected format.
    """
    good = [row for row in rows if not row.problem]
    if rows and not good:
        raise SmsFilterError(f"no row can be read, since {rows[0].problem}")
    return good


def as_cell(value: object) -> str:
    """Convert a value, such as a number or None, to the string that a CSV cell would hold.

    >>> [as_cell(value) for value in (None, 7.0, float("nan"), True, 123457e12)]
    ['', '7', '', 'true', '1.23457e+17']
    """
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        if not abs(value) < _EXACT:
            return "" if value != value else f"{value:.6g}"
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "" if value is None else str(value)

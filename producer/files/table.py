"""What every format's reader gives: rows of cells, all of them text."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from smsfilter.config.errors import SmsFilterError

MAX_COLUMNS = 1000
TOO_WIDE = f"it has more than {MAX_COLUMNS:,} columns"
REST_UNREAD = "the rest could not be read"  # Ends the problem of a row at which a reader stops.
_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_LENGTH = 20_000, 200_000, 2**22
_EXACT = 1e15  # Beyond this, a spreadsheet's numbers lack their last digits.


class Row(NamedTuple):
    """A row's cells and its number, or the reason why it cannot be read."""

    line: int
    cells: list[str]
    problem: str | None = None

    @property
    def is_empty(self) -> bool:
        return not self.problem and not "".join(self.cells).strip()


@dataclass
class Table:
    """A file's rows, with what was found out about its format."""

    format: str
    rows: Iterator[Row]  # All of them, the header and the empty ones included.
    sample: list[Row]  # The first rows that hold data.
    names: list[str] = field(default_factory=list)
    unit: str = "line"  # What a row's number counts.
    header_line: int = 0
    encoding: str | None = None
    separator: str | None = None
    # Whether ids are used even if they look like row numbers. In JSON, that is so for ids that are
    # strings and for the ids of late labels.
    ids_are_chosen: bool = False
    notices: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, format: str, rows: Iterator[Row], names: Iterable[str] = (), unit: str = "row"
    ) -> "Table":
        """Make a table whose sample is read ahead."""
        ahead = read_ahead(rows)
        return cls(format, chain(ahead, rows), with_data(ahead), [*names], unit)


def read_ahead(rows: Iterator[Row]) -> list[Row]:
    """Take the first rows that are not empty: enough to judge the columns by."""
    found, cells, length = list[Row](), 0, 0
    for row in rows:
        if not row.is_empty:
            found.append(row)
            cells, length = cells + len(row.cells), length + sum(map(len, row.cells))
            if len(found) == _SAMPLE_ROWS or cells > _SAMPLE_CELLS or length > _SAMPLE_LENGTH:
                break
    return found


def with_data(rows: list[Row]) -> list[Row]:
    """Return the rows that have no problem. Raise if every row has one: the format is wrong."""
    good = [row for row in rows if not row.problem]
    if rows and not good:
        raise SmsFilterError(f"no row can be read, since {rows[0].problem}")
    return good


def as_cell(value: object) -> str:
    """Write a typed value as a CSV file would have it.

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

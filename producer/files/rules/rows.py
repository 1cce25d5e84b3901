"""Split a rule file into rows of cells, whether it is a workbook, JSON, CSV or plain text."""

import io
import re
from collections.abc import Iterator
from itertools import chain

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats import json_items, spreadsheets
from smsfilter.producer.files.formats.cells import row_reader, unquoted_rows
from smsfilter.producer.files.formats.delimited import SEPARATORS
from smsfilter.producer.files.rules.header import TOP_ROWS, find_header, value_columns
from smsfilter.producer.files.rules.shapes import (
    column_shapes,
    has_action_cell,
    is_comment,
    is_filter_list,
)
from smsfilter.producer.files.source import Source
from smsfilter.producer.files.table import Row
from smsfilter.producer.files.text import Text, open_text

_OPTIONAL_KEYS = ["action", "kind", "customer", "expires_in", "note", "expires_at"]
_quoted_cell = re.compile('(?:^|,)"', re.MULTILINE)


def read_rows(
    source: Source, kind: str | None, encoding: str | None, sheet: str | None
) -> Iterator[Row]:
    """Return the non-empty rows of a rule file.

    For a JSON file, the first row is a header made of the objects' keys, with line number 0.
    """
    source.unzip(sheet)
    if workbook := spreadsheets.read(source, sheet):
        rows = workbook.rows
    elif json_items.is_json((text := open_text(source, encoding)).start):
        table = json_items.read(text, always=_OPTIONAL_KEYS)
        if not value_columns(table.names, kind):
            raise SmsFilterError(f"{source.name} has no field named value, url, domain or number")
        rows = chain([Row(0, table.names)], table.rows)
    elif separator := _separator(text, kind):
        rows = row_reader(text.start, separator, text.is_cut)(text.stream)
    elif source.own_name.endswith(".csv") and _quoted_cell.search(text.start):
        rows = row_reader(text.start, ",", is_cut=True)(text.stream)
    else:
        rows = unquoted_rows(text.stream, None)
    return (row for row in rows if not row.is_empty)


def take_top(rows: Iterator[Row]) -> list[Row]:
    """Consume and return a file's first rows, as a sample for finding its header and format.

    Comment rows are included in the result, but do not count towards the sample's size.
    """
    top, wanted = [], TOP_ROWS
    for row in rows:
        if not row.is_empty:
            top.append(row)
            wanted -= not is_comment(row)
        if not wanted:
            break
    return top


def _separator(text: Text, kind: str | None) -> str | None:
    """Guess the character that separates a file's columns. Return None if it has no columns.

    A separator is accepted if splitting on it reveals a header, rows that start with an action such
    as "block", or a column of domains or phone numbers.
    """
    tables = {
        separator: take_top(row_reader(text.start, separator, text.is_cut)(io.StringIO(text.start)))
        for separator in SEPARATORS
    }
    for separator, top in tables.items():
        header = find_header(top, kind)
        if (header and len(header.cells) > 1) or any(map(has_action_cell, top)):
            return separator
    if kind == "phrase" or is_filter_list(take_top(unquoted_rows(io.StringIO(text.start), None))):
        return None
    for separator, top in tables.items():
        rows = [row for row in top if not is_comment(row)]
        wide = [row for row in rows if len(row.cells) > 1]
        are_names = kind == "sender" and len(wide) == len(rows) > 1
        if are_names or (2 * len(wide) > len(rows) and column_shapes(rows)):
            return separator
    return None

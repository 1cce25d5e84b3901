"""Read a user's file of rules: lines as they are typed, a table, or JSON."""

import io
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats import json_items, spreadsheets
from smsfilter.producer.files.formats.cells import row_reader, unquoted_rows
from smsfilter.producer.files.formats.delimited import SEPARATORS
from smsfilter.producer.files.headings import NAMES, heading
from smsfilter.producer.files.source import Source, naming
from smsfilter.producer.files.table import Row
from smsfilter.producer.files.text import open_text
from smsfilter.store.policy.rules import Rule

_COLUMNS = ["action", "kind", "value", "customer", "expires_in", "note"]
_OTHER_HEADINGS = {
    "type": "kind",
    "for": "expires_in",
    "expires": "expires_in",
    "comment": "note",
    "reason": "note",
}
# In a list of values, these head the values. One taken for a phrase would block ordinary messages.
_VALUE_HEADINGS = {
    *NAMES["text"],
    *NAMES["sender"],
    *NAMES["recipient"],
    *NAMES["other party"],
    "phrase",
    "keyword",
    "word",
    "name",
    "domain",
    "host",
    "url",
    "link",
}
_MAX_TITLE_ROWS = 30


def read_rule_file(
    path: str, kind: str | None, encoding: str | None, sheet: str | None
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each rule's line and its fields. With `kind`, the file may be a list of values."""
    with closing(Source(path)) as source, naming(source.name):
        source.unzip(sheet)
        workbook = spreadsheets.read(source, sheet)
        rows = workbook.rows if workbook else _rows(source, kind, encoding)
        yield from _rules((row for row in rows if not _is_blank(row)), kind, source.name)


def _rows(source: Source, kind: str | None, encoding: str | None) -> Iterator[Row]:
    text, start, *_ = opened = open_text(source, encoding)
    if json_items.is_json(start):
        table = json_items.read(opened, always=[*_COLUMNS[:2], *_COLUMNS[3:], "expires_at"])
        names = table.names
        if not _is_header(names, kind, alone=True):
            raise SmsFilterError(f"{source.name} has no field named value; for a list, add --kind")
        return chain([Row(0, names)], table.rows)
    lines = [
        line for line in start.split("\n", 2 * _MAX_TITLE_ROWS)[:-1] or [start] if line[:1] != "#"
    ]
    for separator in SEPARATORS:
        read = row_reader(start, separator, len(start) < len(source.head))
        wide = [row.cells for row in read(io.StringIO("\n".join(lines))) if len(row.cells) > 1]
        if any(
            _is_header(cells, kind) or heading(cells[0]) in ("block", "allow") for cells in wide
        ):
            return read(text)
    if source.own_name.endswith(".csv") and '"' in start:
        return row_reader(start, ",", is_cut=True)(text)
    return unquoted_rows(text, None)


def _rules(
    rows: Iterator[Row], kind: str | None, name: str
) -> Iterator[tuple[int, dict[str, str]]]:
    top = [*islice(rows, _MAX_TITLE_ROWS)]
    header = next((row for row in top if _is_header(row.cells, kind, alone=row is top[0])), None)
    names = [_name(cell, kind) for cell in header.cells] if header else []
    if names.count("value") > 1:
        raise SmsFilterError(f"{name} has several columns that could be the values; keep one")
    for row in chain(top[top.index(header) + 1 :] if header else top, rows):
        cells = [cell.strip() for cell in row.cells]
        if header and row.cells == header.cells:
            continue
        if not header and not kind and cells:
            cells = cells[0].split(None, 2) + cells[1:]
        columns = names or (["value"] if kind else _COLUMNS)
        problem = row.problem or ("it has too many cells" if any(cells[len(columns) :]) else None)
        if not (header or kind or problem) and len(cells) < 3:
            problem = "it needs an action, a kind and a value; for a list of values, add --kind"
        if problem:
            raise SmsFilterError(f"{name}, line {row.line}: {problem}")
        given = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        # It may be meant to narrow the rule, as a customer or an expiry does.
        for unknown in given.keys() - {*_COLUMNS, *Rule.__struct_fields__}:
            raise SmsFilterError(
                f"{name} has a column {unknown or 'with no heading'}; take it out, or name it one "
                f"of {', '.join(_COLUMNS)}"
            )
        if given.get("expires_in", "").isdecimal() and header and not header.line:  # JSON.
            given["expires_in"] += "s"
        yield row.line, ({"kind": kind} if kind else {}) | given


def _name(cell: str, kind: str | None) -> str:
    name = heading(cell).replace(" ", "_")
    is_value = kind and {heading(cell), heading(cell).removesuffix("s")} & _VALUE_HEADINGS
    return "value" if is_value else _OTHER_HEADINGS.get(name, name)


def _is_header(cells: list[str], kind: str | None, *, alone: bool = False) -> bool:
    names = [_name(cell, kind) for cell in cells if cell.strip()]
    is_a_rule = bool({"block", "allow"} & {*names})
    return "value" in names and (alone or len(names) > 1) and not is_a_rule


def _is_blank(row: Row) -> bool:
    return row.is_empty or (bool(row.cells) and row.cells[0].lstrip().startswith("#"))

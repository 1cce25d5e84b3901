"""Work out a file's format from its start, and open it as a table."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files import delimited, json_rows
from smsfilter.producer.files.header import HEADINGS, find_header, heading, label_columns
from smsfilter.producer.files.labels import Labels
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.rows import Row
from smsfilter.producer.files.source import Source, as_text
from smsfilter.producer.files.workbook import sheet_rows

_SAMPLE_BYTES, _SAMPLE_ROWS = 2**20, 20_000
_other_markup = re.compile(r'\s*(?:<\?xml|<!doctype|<smses|\[\s*\[\s*["\d])', re.IGNORECASE)
_FORMATS = {"\t": "TSV", ",": "CSV", ";": "CSV", "|": "CSV"}


@dataclass
class Table:
    """A file's rows, with what was found out about its format."""

    format: str
    rows: Iterator[Row]  # All of them, the header and the empty ones included.
    sample: list[Row]  # The first of those that hold data.
    names: list[str] = field(default_factory=list)
    header_line: int = 0
    encoding: str | None = None
    separator: str | None = None
    ids_are_chosen: bool = False  # In JSON, "1" is an id, and so is a late label's 1.


def open_table(source: Source, options: ReadOptions, labels: Labels) -> Table:
    if source.is_workbook:
        rows = sheet_rows(source, options.sheet)
        return _below_header(Table("xlsx", iter(rows), _sample(iter(rows))), options, labels)

    text, start, encoding = open_text(source, options.encoding)
    is_cut = len(source.head) > _SAMPLE_BYTES
    if options.plain:
        table = _plain(start, text)
    elif json_rows.is_array(start) or json_rows.is_lines(start):
        table = _json(start, text)
    elif json_rows.is_array_below_something(start):
        raise SmsFilterError("it is a JSON array with other lines above it; take those out")
    elif _other_markup.match(start):
        raise SmsFilterError(
            "it is XML, or JSON of another shape; give one row or object a message"
        )
    else:
        table = _delimited(source.name, start, is_cut, text, options, labels)
    table.encoding = encoding
    return table


def open_text(source: Source, encoding: str | None) -> tuple[io.TextIOWrapper, str, str]:
    """Return a file as text, the whole lines of its start, and its encoding."""
    encoding = encoding or source.detect_encoding()
    text = as_text(io.BufferedReader(source), encoding)
    start = source.head[:_SAMPLE_BYTES].decode(encoding, "replace")
    start = io.StringIO(start.removeprefix("\ufeff"), newline=None).read()
    if len(source.head) > _SAMPLE_BYTES:
        start = start.rpartition("\n")[0] or start
    return text, start, encoding


def _plain(start: str, text: io.TextIOWrapper) -> Table:
    sample = _sample(delimited.unquoted_rows(io.StringIO(start), None))
    return Table("plain text", delimited.unquoted_rows(text, None), sample, ["text"])


def _json(start: str, text: io.TextIOWrapper) -> Table:
    is_array = json_rows.is_array(start)
    read = json_rows.array_items if is_array else json_rows.line_items
    items = list(islice(read(io.StringIO(start)), _SAMPLE_ROWS))
    names = json_rows.column_names(items)
    objects = [item for _, item in items if isinstance(item, dict)]
    return Table(
        "JSON array" if is_array else "JSON Lines",
        json_rows.json_rows(read(text), names),
        _sample(json_rows.json_rows(items, names)),
        names,
        ids_are_chosen=any(isinstance(item.get("id"), str) for item in objects)
        or all(item.keys() <= {"id", "label", "audit", "reporter"} for item in objects),
    )


def _delimited(
    name: str,
    start: str,
    is_cut: bool,
    text: io.TextIOWrapper,
    options: ReadOptions,
    labels: Labels,
) -> Table:
    def read_as(separator: str) -> Table:
        read = delimited.row_reader(start, separator, is_cut)
        sample = _sample(read(io.StringIO(start)))
        table = Table(_FORMATS[separator], read(text), sample, separator=separator)
        return _below_header(table, options, labels)

    def evidence(table: Table) -> tuple[bool, bool, float]:
        rows = table.sample[:200]
        share = _share_of_rows_with_columns(rows)
        # In prose, "Yes, I will" is no label, and "Hi, text" is no header.
        may_be_prose = name.lower().endswith((".txt", ".txt.gz")) and table.separator == ","
        known = sum(heading(cell) in HEADINGS for cell in table.names)
        has_header = (known if may_be_prose else len(table.names)) > 1
        has_labels = bool(label_columns(rows, labels, flags=not may_be_prose))
        return has_header and (share >= 0.5 or not rows), has_labels and share >= 0.5, share

    tables = {separator: read_as(separator) for separator in delimited.SEPARATORS}
    best = max(tables.values(), key=evidence)
    has_header, has_labels, share = evidence(best)
    if has_header or has_labels or ("text" in options.columns and share >= 0.5):
        return best

    is_csv = name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    one_column = tables[","]
    if len(one_column.names) == 1 and _starts_file(one_column, start, is_csv):
        return one_column
    if any(
        _is_regular(table.sample, 2 if is_csv or table.separator == "\t" else 5)
        for table in tables.values()
    ):
        raise SmsFilterError(
            "it has columns, but no known heading and no labels; name the text with --text-column "
            "(a heading, or a number from 1), or read each line as a message with --plain"
        )
    if is_csv and all(len(row.cells) == 1 for row in one_column.sample):
        return one_column
    return _plain(start, text)


def _starts_file(table: Table, start: str, is_csv: bool) -> bool:
    """In plain text, a line further down that only says "Message" is a message."""
    return is_csv or table.header_line == len(start) - len(start.lstrip("\n")) + 1


def _below_header(table: Table, options: ReadOptions, labels: Labels) -> Table:
    index = find_header(table.sample, options, labels)
    if index is not None:
        table.header_line, table.names, _ = table.sample[index]
        table.sample = table.sample[index + 1 :]
    return table


def _sample(rows: Iterator[Row]) -> list[Row]:
    return list(islice((row for row in rows if not row.is_empty and not row.problem), _SAMPLE_ROWS))


def _share_of_rows_with_columns(rows: Sequence[Row]) -> float:
    return sum(len(row.cells) > 1 for row in rows) / max(1, len(rows))


def _is_regular(rows: Sequence[Row], at_least: int) -> bool:
    widths = Counter(len(row.cells) for row in rows)
    return any(
        width > 1 and count >= max(at_least, 0.95 * len(rows)) for width, count in widths.items()
    )

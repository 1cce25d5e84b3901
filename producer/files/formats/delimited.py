"""Detect whether a file is CSV, TSV or plain text, and read it."""

import io
from collections import Counter
from collections.abc import Sequence

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats.cells import row_reader, unquoted_rows
from smsfilter.producer.files.header import below_header, label_columns
from smsfilter.producer.files.headings import HEADINGS, heading
from smsfilter.producer.files.labels import Labels
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.table import MAX_COLUMNS, TOO_WIDE, Row, Table, read_ahead, with_data
from smsfilter.producer.files.text import Text

SEPARATORS = {"\t": "TSV", ",": "CSV", ";": "CSV", "|": "CSV"}


def read_plain(text: Text) -> Table:
    sample = read_ahead(unquoted_rows(io.StringIO(text.start), None))
    return Table("plain text", unquoted_rows(text.stream, None), with_data(sample), ["text"])


def read(text: Text, name: str, options: ReadOptions, labels: Labels) -> Table:
    """Detect a file's separator (tab, comma, semicolon or pipe), and read the file as a table.

    Each separator is tried, and the best is one that splits the file so that it has a header or a
    column of labels. If no separator fits, the file is read as a single column of texts.
    """
    start = text.start

    def read_as(separator: str) -> Table:
        cut = row_reader(start, separator, text.is_cut)
        sample = [row for row in read_ahead(cut(io.StringIO(start))) if not row.problem]
        table = Table(SEPARATORS[separator], cut(text.stream), sample, separator=separator)
        return below_header(table, options, labels)

    def evidence(table: Table) -> tuple[bool, bool, float]:
        rows = table.sample[:200]
        share = _share_of_rows_with_columns(rows)
        # In a .txt file, commas may just be punctuation, so two stricter tests decide whether the
        # file is CSV. First, "yes" and "no" do not count as labels, or the message "Yes, I will"
        # would look like a label and a text. Second, a header must have two known headings, or the
        # message "Hi, text" would look like a header.
        may_be_prose = name.endswith(".txt") and table.separator == ","
        known = sum(heading(cell) in HEADINGS for cell in table.names)
        has_header = (known if may_be_prose else len(table.names)) > 1
        has_labels = bool(label_columns(rows, labels, flags=not may_be_prose))
        return has_header and (share >= 0.5 or not rows), has_labels and share >= 0.5, share

    tables = {separator: read_as(separator) for separator in SEPARATORS}
    if max(map(start.partition("\n")[0].strip("\t,;|").count, SEPARATORS)) >= MAX_COLUMNS:
        raise SmsFilterError(TOO_WIDE)
    best = max(tables.values(), key=evidence)
    has_header, has_labels, share = evidence(best)
    if has_header or has_labels or ("text" in options.columns and share >= 0.5):
        return best

    is_csv = name.endswith((".csv", ".tsv"))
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
    return read_plain(text)


def _starts_file(table: Table, start: str, is_csv: bool) -> bool:
    """Return whether a line such as "Message" in a one-column file is a header, not a message.

    In a file named .csv or .tsv, the line always counts as the header. In any other file, it counts
    only if it is the first non-empty line.
    """
    return is_csv or table.header_line == len(start) - len(start.lstrip("\n")) + 1


def _share_of_rows_with_columns(rows: Sequence[Row]) -> float:
    return sum(len(row.cells) > 1 for row in rows) / max(1, len(rows))


def _is_regular(rows: Sequence[Row], at_least: int) -> bool:
    widths = Counter(len(row.cells) for row in rows)
    return any(
        width > 1 and count >= max(at_least, 0.95 * len(rows)) for width, count in widths.items()
    )

"""Split the lines of a CSV or TSV file into cells, which may or may not be quoted."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import TextIO

from smsfilter.producer.files.table import MAX_COLUMNS, TOO_WIDE, Row
from smsfilter.producer.files.text import TOO_LONG, numbered_lines

_QUOTED = r'"(?:[^"]++|"")*+"'
_TAB_FIELD = rf'(?:{_QUOTED}|[^"\t\n]*+)'
_well_quoted = re.compile(rf"(?:{_TAB_FIELD}[\t\n])*+{_TAB_FIELD}")
_row_start = re.compile(r"\n(?:spam|ham)\t", re.IGNORECASE)


def row_reader(sample: str, separator: str, is_cut: bool) -> Callable[[TextIO], Iterator[Row]]:
    if not _uses_quotes(sample, separator, is_cut):
        return partial(unquoted_rows, separator=separator)
    # A file that was typed by hand may have a space after each separator, as in "label, text". Such
    # spaces are skipped if the first lines all have one after their first separator.
    rests = [line.partition(separator)[2] for line in sample.split("\n", 20)[:20]]
    is_padded = any(rests) and all(rest.startswith(" ") for rest in rests if rest)
    return partial(_quoted_rows, separator=separator, is_padded=is_padded)


def _uses_quotes(sample: str, separator: str, is_cut: bool) -> bool:
    """Return whether quotation marks in this file enclose cells.

    Tab-separated files often have no quoting, and then a quotation mark is part of the text.
    """
    if separator != "\t":
        return True
    # Check that the quotation marks in the sample (the file's first part) enclose whole cells. A
    # sample that was cut off may end inside a quoted cell, so it also passes if adding one closing
    # quotation mark makes it valid.
    endings = ["", '"'] if is_cut else [""]
    if '"' not in sample or not any(_well_quoted.fullmatch(sample + end) for end in endings):
        return False
    return not any(_row_start.search(field) for field in re.findall(_QUOTED, sample))


def unquoted_rows(text: TextIO, separator: str | None) -> Iterator[Row]:
    for number, line in numbered_lines(text):
        if line is None:
            yield Row(number, [], TOO_LONG)
        else:
            line = line.removesuffix("\n")
            yield _row(number, line.split(separator) if separator else [line])


def _quoted_rows(text: TextIO, separator: str, is_padded: bool) -> Iterator[Row]:
    """Yield the rows of a file with quoted cells.

    A quotation mark that is never closed makes only its own line a bad row.
    """
    lines = _Lines(text)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=is_padded)
    while True:
        lines.taken.clear()
        try:
            cells = next(reader, None)
        except csv.Error as error:
            (number, line), *rest = lines.taken
            lines.again.extendleft(reversed(rest))
            is_too_long = line is None or ("limit" in str(error) and not rest)
            yield Row(
                number,
                [],
                "it is too long" if is_too_long else "its quotation marks do not pair up",
            )
            continue
        if cells is None:
            return
        yield _row(lines.taken[0][0], cells)


def _row(number: int, cells: list[str]) -> Row:
    is_too_wide = len(cells) > MAX_COLUMNS and any(cells[MAX_COLUMNS:])
    return Row(number, [], TOO_WIDE) if is_too_wide else Row(number, cells[:MAX_COLUMNS])


class _Lines:
    """Feeds a file's lines to `csv.reader`, and lets lines be put back to be read again.

    After a parse error, the lines that followed the bad line are put back so that they are not
    lost.
    """

    def __init__(self, text: TextIO) -> None:
        self._lines = numbered_lines(text)
        self.taken: list[tuple[int, str | None]] = []
        self.again: deque[tuple[int, str | None]] = deque()

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.taken.append(self.again.popleft() if self.again else next(self._lines))
        line = self.taken[-1][1]
        if line is None:
            raise csv.Error(TOO_LONG)
        return line

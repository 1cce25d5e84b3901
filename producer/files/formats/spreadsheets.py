"""Read xlsx, xls and ods workbooks as tables.

One stray cell far from the data can make a sheet a huge, mostly empty grid. The readers here avoid
loading such a grid into memory.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any
from zipfile import ZipFile

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats.ods import ods_sheets
from smsfilter.producer.files.source import ZIP, Source
from smsfilter.producer.files.table import MAX_COLUMNS, Row, Table, as_cell

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# `_MAX_BYTES` limits the size of an xls file, and of an xlsx file's table of shared strings,
# because each is loaded into memory whole.
_MAX_BYTES = 200 * 2**20
_MAX_GRID_CELLS, _MAX_GRID_BYTES = 3_000_000, 100 * 2**20
_cell_name = re.compile(rb"\sr=.([A-Z]+)(\d+)")

# `Values` is the type of a sheet's rows: pairs of a row's number and its cells' values.
Values = Iterable[tuple[int, Iterable[object]]]
Sheets = dict[str, Callable[[], Values]]


def read(source: Source, sheet: str | None) -> Table | None:
    """Return a workbook's sheet as a table, or None if the file is not a workbook.

    The sheet is the one named by `sheet`, or else the only sheet that is not empty.
    """
    if source.head.startswith(_OLD_EXCEL):
        return Table.of("xls", _chosen(partial(_xls_sheets, source), sheet))
    if not source.head.startswith(ZIP):
        return None
    archive = source.as_zip()
    if "content.xml" in archive.namelist():
        return Table.of("ods", _chosen(partial(ods_sheets, archive), sheet))
    return Table.of("xlsx", _chosen(partial(_xlsx_sheets, source, archive), sheet))


def _chosen(open_sheets: Callable[[], Sheets], chosen: str | None) -> Iterator[Row]:
    try:
        sheets = {name: _rows(values) for name, values in open_sheets().items()}
        firsts = {name: row for name, rows in sheets.items() if (row := next(rows, None))}
        if chosen not in sheets and (chosen or len(firsts) > 1):
            raise SmsFilterError(f"it has the sheets {', '.join(firsts)}; choose one with --sheet")
        for name in firsts.keys() & {chosen} if chosen else firsts:
            yield from chain([firsts[name]], sheets[name])
    except SmsFilterError:
        raise
    except Exception:
        # Any exception means an unreadable workbook, because each spreadsheet library raises both
        # its own error types and Python's built-in ones.
        raise SmsFilterError(
            "it is encrypted or damaged, or is no workbook; save it as CSV"
        ) from None


def _rows(values: Callable[[], Values]) -> Iterator[Row]:
    for number, row in values():
        cells = [as_cell(value).replace("\r\n", "\n") for value in islice(row, MAX_COLUMNS)]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Row(number, cells)


def _xls_sheets(source: Source) -> Sheets:
    import xlrd

    data = source.whole().read(_MAX_BYTES + 1)
    _refuse_if_large(len(data))
    book = xlrd.open_workbook(file_contents=data, ragged_rows=True, logfile=io.StringIO())

    def value(cell: Any) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def values(sheet: Any) -> Values:
        return enumerate((map(value, row) for row in sheet.get_rows()), 1)

    return {sheet.name: partial(values, sheet) for sheet in book.sheets()}


def _xlsx_sheets(source: Source, archive: ZipFile) -> Sheets:
    """Open an xlsx file's sheets, choosing the library to read them with by their size.

    Small sheets are read with calamine, which is ten times as fast as openpyxl. Large sheets are
    streamed with openpyxl, because calamine holds every cell in memory, even the empty ones.
    """
    _refuse_if_large(
        sum(one.file_size for one in archive.infolist() if "sharedStrings" in one.filename)
    )
    if _has_small_grids(archive):
        from python_calamine import CalamineWorkbook

        book: Any = CalamineWorkbook.from_filelike(source.whole())

        def whole(name: str) -> Values:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            return enumerate(sheet.to_python(skip_empty_area=False), 1)

        return {name: partial(whole, name) for name in book.sheet_names}

    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def streamed(sheet: Any) -> Values:
        sheet.reset_dimensions()
        rows = (
            [unescape(v) if isinstance(v, str) else v for v in row[:MAX_COLUMNS]]
            for row in sheet.values
        )
        return enumerate(rows, 1)

    with warnings.catch_warnings(action="ignore"):
        book = load_workbook(source.whole(), read_only=True, data_only=True, keep_links=False)
    return {sheet.title: partial(streamed, sheet) for sheet in book.worksheets}


def _has_small_grids(archive: ZipFile) -> bool:
    sheets, cells = [one for one in archive.infolist() if "sheets/" in one.filename], 0
    if sum(one.file_size for one in sheets) > _MAX_GRID_BYTES:
        return False
    for sheet in sheets:
        letters, rows = 0, 0
        for found in _cell_name.finditer(archive.read(sheet)):
            letters, rows = max(letters, int(found[1], 36)), max(rows, int(found[2]))
        # Estimate the sheet's number of cells as columns times rows. The columns are counted from
        # the last column's name, such as "C". `letters` is that name read as a base-36 number (A is
        # 10, Z is 35), so `letters - 9` is exact for A to Z. Beyond Z it is too high: AA gives 361
        # columns instead of 27.
        cells += (letters - 9) * rows
    return cells <= _MAX_GRID_CELLS


def _refuse_if_large(size: int) -> None:
    if size > _MAX_BYTES:
        raise SmsFilterError("it has more than 200 MB of texts; save it as CSV")

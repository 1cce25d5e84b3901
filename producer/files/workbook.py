"""Rows from an xlsx workbook."""

import io

from python_calamine import CalamineError, CalamineWorkbook

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.rows import Row
from smsfilter.producer.files.source import Source

MAX_WORKBOOK_BYTES = 200 * 2**20


def sheet_rows(source: Source, sheet: str | None) -> list[Row]:
    data = io.BufferedReader(source).read(MAX_WORKBOOK_BYTES + 1)
    if len(data) > MAX_WORKBOOK_BYTES:
        raise SmsFilterError(f"{source.name} is larger than 200 MB; save it as CSV")
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
        }
    except CalamineError:
        raise SmsFilterError(
            f"{source.name} is a zip file, but not a sound xlsx workbook"
        ) from None

    filled = [name for name, found in sheets.items() if found.height] or list(sheets)[:1]
    if sheet not in sheets and (sheet or len(filled) != 1):
        raise SmsFilterError(
            f"{source.name} has the sheets {', '.join(filled)}; choose one with --sheet"
        )
    table = sheets[sheet or filled[0]].to_python(skip_empty_area=False)
    return [Row(number, [*map(_cell, values)]) for number, values in enumerate(table, 1)]


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).replace("\r\n", "\n")

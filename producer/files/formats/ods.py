"""Read OpenDocument spreadsheets (.ods) as a stream.

No library is used for this, because the existing ones hold every cell in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile
from zipfile import ZipFile

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats.xml_events import Event, xml_events
from smsfilter.producer.files.table import MAX_COLUMNS
from smsfilter.producer.files.text import MAX_LINE_LENGTH, TOO_LONG

_CHUNK_BYTES, _MAX_ROWS = 2**16, 2**20
_CELLS = ("table-cell", "covered-table-cell")
_BLANKS = {"s": " ", "tab": "\t", "line-break": "\n"}


def ods_sheets(archive: ZipFile) -> dict[str, Callable[[], Iterable[tuple[int, Iterable[object]]]]]:
    names = [
        event.attributes.get("table:name", "")
        for event in _events(archive)
        if event[:2] == ("start", "table")
    ]
    return {name: partial(_rows, archive, index) for index, name in enumerate(names)}


def _events(archive: ZipFile) -> Iterator[Event]:
    with archive.open("content.xml") as file:
        yield from xml_events(iter(partial(file.read, _CHUNK_BYTES), b""))


def _inside(events: Iterator[Event], *names: str) -> Iterator[Event]:
    return takewhile(lambda event: not (event.kind == "end" and event.value in names), events)


def _rows(archive: ZipFile, index: int) -> Iterator[tuple[int, Iterable[object]]]:
    events, number = _events(archive), 1
    next(islice((event for event in events if event[:2] == ("start", "table")), index, None))
    for row in (event for event in _inside(events, "table") if event[:2] == ("start", "table-row")):
        cells: list[object] = []
        for cell in (
            e for e in _inside(events, "table-row") if e.kind == "start" and e.value in _CELLS
        ):
            repeats = int(cell.attributes.get("table:number-columns-repeated", 1))
            cells += [_value(cell, events)] * min(repeats, MAX_COLUMNS - len(cells))
        while cells and cells[-1] == "":
            cells.pop()
        first, number = number, number + int(row.attributes.get("table:number-rows-repeated", 1))
        if cells and number > _MAX_ROWS + 1:
            raise SmsFilterError(f"it has more than {_MAX_ROWS:,} rows")
        yield from ((one, cells) for one in (range(first, number) if cells else ()))


def _value(cell: Event, events: Iterator[Event]) -> object:
    text, paragraphs, is_inside = "", 0, False
    for event in _inside(events, *_CELLS):
        # Skip an annotation, which is a user's comment on the cell and not part of its value.
        if event[:2] == ("start", "annotation"):
            all(_inside(events, "annotation"))
        elif event.kind == "text":
            text += event.value * is_inside
        elif event.value == "p":
            is_inside, paragraphs = event.kind == "start", paragraphs + (event.kind == "end")
            text += "\n" * (is_inside and paragraphs > 0)
        elif event.kind == "start" and event.value in _BLANKS:
            text += _BLANKS[event.value] * min(
                int(event.attributes.get("text:c", 1)), MAX_LINE_LENGTH
            )
        if len(text) > MAX_LINE_LENGTH:
            raise SmsFilterError(f"a cell cannot be read, since {TOO_LONG}")
    typed = cell.attributes
    if "office:value" in typed:
        return float(typed["office:value"])
    return typed.get("office:date-value") or typed.get("office:boolean-value") or text

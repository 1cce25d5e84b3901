"""Read JSON Lines and JSON arrays as tables, whose columns are the objects' keys.

An array may be the whole file, or the value of a top-level "messages" key.
"""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.headings import NAMES, heading
from smsfilter.producer.files.table import (
    MAX_COLUMNS,
    REST_UNREAD,
    Row,
    Table,
    as_cell,
    read_ahead,
    with_data,
)
from smsfilter.producer.files.text import MAX_LINE_LENGTH, TOO_LONG, Text, numbered_lines
from smsfilter.store.messages.message import FIELDS

# An `Item` is one value read from a JSON file, as a pair (position, value). The position is a line
# number, or the value's place in an array. The value is a ValueError if it could not be parsed.
Item = tuple[int, Any]

# `_CONTRACT_FIELDS` lists the fields of a message, with `id` first.
_CONTRACT_FIELDS = sorted(FIELDS, key=lambda name: name != "id")
_TOO_DEEP, _SAMPLE_ITEMS = "it is nested too deeply", 20_000
# The decoder keeps decimal numbers as strings, so that no digit is lost. It reads NaN as None,
# because pandas writes NaN for a missing value.
_decoder = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None, strict=False)
_array = re.compile(r'\s*\[\s*(?:\{\s*["}]|"|\]\s*$)')
# `_page` matches the start of a saved API response, such as Twilio's `{"page": 0, "messages": [`.
# It matches only if no object or array comes before the "messages" key.
_page = re.compile(
    r'\s*\{\s*(?:"\w+"\s*:\s*(?:"[^"]*"|[\w.+-]+)\s*,\s*)*"messages"\s*:\s*\[(?=\s*[{\]])'
)
_object_line = re.compile(r'\s*\{\s*"')
_between = re.compile(r"[\s,]*")


def is_json(start: str) -> bool:
    """Return whether a file starts as JSON Lines or as a JSON array of messages.

    Raise for JSON of other shapes, whose lines would otherwise be read as plain-text messages.
    """
    if _array.match(start) or _object_line.match(start):
        return True
    if re.match(r'(?:.*\n){1,5}\[\s*\{\s*"', start):
        raise SmsFilterError("it is a JSON array with other lines above it; take those out")
    if re.match(r'\s*\[\s*\[\s*[\[{"\d]', start):
        raise SmsFilterError("it is JSON with nested arrays; give one object a message")
    lines = [*islice(filter(str.strip, start.split("\n")), 20)]
    if 2 * sum(bool(_object_line.match(line)) for line in lines) > len(lines):
        return True
    if re.match(r'(?:.*\n){1,5}\{\s*"\w+"\s*:', start) and '"messages"' in start:
        raise SmsFilterError("it is JSON with other lines above it; take those out")
    return False


def read(text: Text, always: Iterable[str] = _CONTRACT_FIELDS) -> Table:
    """Read a JSON file as a table whose columns are the keys of the file's first objects.

    The names in `always` become columns too, even if the first objects lack them, because a later
    object may have them.
    """
    is_array = bool(_array.match(text.start) or _page.match(text.start))
    items_of = _array_items if is_array else _line_items
    items = [*islice(items_of(io.StringIO(text.start)), _SAMPLE_ITEMS)]
    objects = [item for _, item in items if isinstance(item, dict)]
    keys = {key: None for item in objects for key in item}
    if len(keys) > MAX_COLUMNS:
        raise SmsFilterError(f"its objects have more than {MAX_COLUMNS:,} different keys")
    folded = {key.strip().lower() for key in keys}
    names = [*keys, *(name for name in always if name not in folded)]
    sample = read_ahead(_rows(items, names))
    if text.is_cut and len(sample) == 1 and sample[0].problem not in (None, _TOO_DEEP):
        sample = [Row(1, [], TOO_LONG)]
    return Table(
        "JSON array" if is_array else "JSON Lines",
        _rows(items_of(text.stream), names),
        with_data(sample),
        names,
        unit="item" if is_array else "line",
        ids_are_chosen=any(isinstance(item.get("id"), str) for item in objects)
        or all(item.keys() <= {"id", "label", "audit", "reporter"} for item in objects),
    )


def _line_items(text: TextIO) -> Iterator[Item]:
    for number, line in numbered_lines(text):
        try:
            if line is None:
                yield number, ValueError(TOO_LONG)
            elif line.strip():
                yield number, _decoder.decode(line)
        except RecursionError:
            yield number, ValueError(_TOO_DEEP)
        except ValueError:
            yield number, ValueError("it is not one whole JSON object")


def _array_items(text: TextIO) -> Iterator[Item]:
    """Yield the items of a JSON array one by one, without loading the whole file.

    The buffer is kept at least `MAX_LINE_LENGTH` characters ahead, so an item of that size fits.
    """
    buffer, number = text.read(2 * MAX_LINE_LENGTH), 0
    page = _page.match(buffer)
    at, has_more = page.end() if page else buffer.index("[") + 1, True
    while True:
        if has_more and len(buffer) - at < MAX_LINE_LENGTH:
            more = text.read(MAX_LINE_LENGTH)
            buffer, at, has_more = buffer[at:] + more, 0, bool(more)
        gap = _between.match(buffer, at)
        at, number = gap.end() if gap else at, number + 1
        try:
            # At the array's closing `]`, check that the rest of the file is valid. Only the end of
            # an enclosing `{"messages": [...]}` object may follow the array.
            if buffer[at : at + 1] == "]":
                _decoder.decode(('{"messages": [' if page else "[") + buffer[at:])
                return
            value, at = _decoder.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            cause = (
                _TOO_DEEP
                if isinstance(error, RecursionError)
                else f"the JSON is broken, or {TOO_LONG}"
            )
            yield (
                number,
                ValueError(cause if number == 1 else f"{cause}; {REST_UNREAD}"),
            )
            return
        yield number, {"text": value} if isinstance(value, str) else value


def _rows(items: Iterable[Item], names: list[str]) -> Iterator[Row]:
    text_names = [name for name in names if heading(name) in NAMES["text"]]
    for number, value in items:
        if not isinstance(value, dict):
            yield Row(
                number, [], str(value) if isinstance(value, ValueError) else "it is not an object"
            )
            continue
        try:
            cells = [as_cell(value[name]) if name in value else "" for name in names]
        except RecursionError:
            yield Row(number, [], _TOO_DEEP)
            continue
        has_nested_text = any(isinstance(value.get(name), dict | list) for name in text_names)
        is_foreign = value and not any(cells)
        yield Row(number, cells, "it has no text" if has_nested_text or is_foreign else None)

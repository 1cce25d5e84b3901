"""Rows from JSON Lines and JSON arrays. The first row is a header made from the keys."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

import ijson

from smsfilter.producer.files.header import NAMES, heading
from smsfilter.producer.files.rows import TOO_LONG, Row, numbered_lines
from smsfilter.store.message import FIELDS

Item = tuple[int, Any]  # Its line, or its number in an array; and its value, or a ValueError.

_CONTRACT_FIELDS = sorted(FIELDS, key=lambda name: name != "id")  # The id comes first.
_array = re.compile(r'\s*\[\s*(?:\{\s*"|"|\]\s*$)')
_object_line = re.compile(r'^\s*\{\s*"', re.MULTILINE)


def is_array(sample: str) -> bool:
    return bool(_array.match(sample))


def is_array_below_something(sample: str) -> bool:
    """Read as plain text, each of its lines would pass for a message."""
    return bool(re.match(r'(?:.*\n){1,5}\[\s*\{\s*"', sample))


def is_lines(sample: str) -> bool:
    lines = list(islice(filter(str.strip, sample.split("\n")), 20))
    objects = sum(bool(_object_line.match(line)) for line in lines)
    return bool(lines) and (bool(_object_line.match(sample)) or 2 * objects > len(lines))


def line_items(text: TextIO) -> Iterator[Item]:
    for number, line in numbered_lines(text):
        try:
            if line is None:
                yield number, ValueError(TOO_LONG)
            elif line.strip():
                yield number, json.loads(line, parse_float=str)
        except (ValueError, RecursionError):
            yield number, ValueError("it is not one whole JSON object")


def array_items(text: TextIO) -> Iterator[Item]:
    number = 0
    try:
        for number, value in enumerate(ijson.items(_Utf8(text), "item"), 1):
            yield number, {"text": value} if isinstance(value, str) else value
    except (ijson.JSONError, UnicodeError):
        yield number + 1, ValueError("the JSON is broken here, and the rest could not be read")


def column_names(items: Iterable[Item]) -> list[str]:
    """The contract's fields are always there, since a later line may be the first to have one."""
    names = {key: None for _, value in items if isinstance(value, dict) for key in value}
    folded = {name.strip().lower() for name in names}
    return [*names, *(name for name in _CONTRACT_FIELDS if name not in folded)]


def json_rows(items: Iterable[Item], names: list[str]) -> Iterator[Row]:
    text_names = [name for name in names if heading(name) in NAMES["text"]]
    for number, value in items:
        if isinstance(value, dict):
            cells = [_cell(value.get(name)) for name in names]
            has_nested_text = any(isinstance(value.get(name), dict | list) for name in text_names)
            is_foreign = value and not any(cells)
            yield Row(number, cells, "no text" if has_nested_text or is_foreign else None)
        else:
            yield Row(
                number, [], str(value) if isinstance(value, ValueError) else "it is not an object"
            )


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


class _Utf8:
    def __init__(self, text: TextIO) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode(errors="surrogateescape")

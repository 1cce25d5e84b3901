"""Read the access log of the Kannel SMS gateway, in the log's default format."""

import io
import re
from collections.abc import Iterator
from typing import TextIO

from smsfilter.producer.files.table import Row, Table, read_ahead, with_data
from smsfilter.producer.files.text import TOO_LONG, Text, numbered_lines

_NAMES = ["text", "from", "to", "customer", "time"]
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
_event = re.compile(rf"({_TIME}) (Log (?:begins|ends)|[A-Za-z -]{{1,60}}?(?= \[SMSC:))")
_field = re.compile(r"\[(SVC|from|to|flags):([^]]{0,200})\]")
_content = re.compile(r"\d+:(.*)\] \[udh:\d+:[0-9A-Fa-f]*\]\s*")
_BINARY, _UCS_2 = "1", "2"
_NOTICES = (
    "Kannel logs each byte beyond ASCII as a dot, unless the message is in UCS-2.",
    "Its times are read as UTC. Kannel logs local time, unless it has `access-log-time = gmt`.",
)


def is_a_log(start: str) -> bool:
    """Return whether one of a file's first three lines looks like Kannel's access log.

    Three lines are checked because the first may be cut off. A Kannel log in a custom format is
    recognised too, although it cannot be parsed. Its lines are then reported as bad rows, instead
    of being read as plain-text messages.
    """
    lines = start.lstrip().split("\n", 3)[:3]
    return any(_event.match(line) or ("] [msg:" in line and "] [udh:" in line) for line in lines)


def read(text: Text) -> Table:
    sample = with_data(read_ahead(_rows(io.StringIO(text.start))))
    return Table("Kannel access log", _rows(text.stream), sample, [*_NAMES], notices=[*_NOTICES])


def _rows(stream: TextIO) -> Iterator[Row]:
    for number, line in numbered_lines(stream):
        event = _event.match(line or "")
        if line is None:
            yield Row(number, [], TOO_LONG)
        # Skip delivery receipts, and the lines that mark the log's start and end.
        elif line.strip() and not (event and re.search("^Log |DLR", event[2])):
            try:
                yield Row(number, _cells(line, event[1] if event else ""))
            except (ValueError, LookupError):
                yield Row(number, [], "it is not in the default format of Kannel's access log")


def _cells(line: str, time: str) -> list[str]:
    """Return the cells of one log line, or an empty list for a binary message.

    The message's text may itself contain brackets, so it is taken as everything between the line's
    first `[msg:LENGTH:` and its final `] [udh:...]`.
    """
    before, _, rest = line.partition(" [msg:")
    fields, content = dict(_field.findall(before)), _content.fullmatch(rest)
    if not (content and time):
        raise ValueError
    coding, text = fields["flags"].split(":")[1], content[1]
    if coding == _UCS_2:
        text = bytes.fromhex(text).decode("utf-16-be", "replace")
    return (
        []
        if coding == _BINARY
        else [text, fields["from"], fields["to"], fields.get("SVC", ""), time]
    )

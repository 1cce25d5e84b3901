"""The XML of the Android app SMS Backup & Restore."""

import re
from collections.abc import Iterator
from typing import TextIO

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats.xml_events import BrokenXmlError, xml_events
from smsfilter.producer.files.table import Row, Table
from smsfilter.producer.files.text import MAX_LINE_LENGTH, Text

_NAMES = ("body", "address", "type", "date")
_NO_BACKUP = "it is HTML or XML, and no phone's backup; save it as CSV"
_CHUNK = 2**20
_references = re.compile(r"(?:&#\d{1,7};)+")
_not_in_xml = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read(text: Text) -> Table:
    return Table.of("SMS Backup & Restore", _rows(text.stream), _NAMES, "line")


def _rows(stream: TextIO) -> Iterator[Row]:
    events, picture = xml_events(_mended(stream), "utf-8"), Row(0, [""])
    is_a_backup = False
    try:
        if not (is_a_backup := next(events).value == "smses"):
            raise SmsFilterError(_NO_BACKUP)
        for kind, name, found, line in events:
            if (kind, name) == ("start", "sms"):
                yield Row(line, [found.get(key, "") for key in _NAMES])
            elif (kind, name) == ("start", "mms"):  # Group chats and RCS are kept so too.
                picture = Row(
                    line, ["", *(found.get(key, "") for key in ("address", "msg_box", "date"))]
                )
            elif (kind, name) == ("start", "part") and found.get("ct") == "text/plain":
                picture.cells[0] = (picture.cells[0] + found.get("text", ""))[:MAX_LINE_LENGTH]
            elif (kind, name) == ("end", "mms") and picture.cells[0]:
                yield picture
    except BrokenXmlError as error:
        if not is_a_backup:
            raise SmsFilterError(_NO_BACKUP) from None
        yield Row(error.line, [], "its XML is broken or cut short here; the rest could not be read")


def _mended(stream: TextIO) -> Iterator[bytes]:
    """The app writes what XML forbids: an emoji as two references, and control characters."""
    held = ""
    while more := stream.read(_CHUNK):
        chunk = held + more
        end = max(len(chunk.rstrip("&#;0123456789")), len(chunk) - _CHUNK)  # Not within references.
        chunk, held = chunk[:end], chunk[end:]
        yield _not_in_xml.sub("\ufffd", _references.sub(_joined, chunk)).encode()
    yield held.encode()


def _joined(found: re.Match[str]) -> str:
    halves = "".join(chr(min(int(number), 0x10FFFF)) for number in re.findall(r"\d+", found[0]))
    whole = _not_in_xml.sub(
        " ", halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
    return "".join(f"&#{ord(character)};" for character in whole)

"""Read the XML files that the Android app SMS Backup & Restore writes.

These files are often not well-formed XML. So each message is parsed as a separate document, and a
broken message does not affect the others. An error-tolerant XML parser is not used, because it
would guess, and could return only part of a message's text.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TextIO

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats.xml_events import BrokenXmlError, Event, xml_events
from smsfilter.producer.files.table import REST_UNREAD, Row, Table
from smsfilter.producer.files.text import MAX_LINE_LENGTH, Text

_NAMES = ("body", "address", "type", "date")
_MMS_NAMES = ("address", "msg_box", "date")
_NO_BACKUP = "it is HTML or XML, and no phone's backup; save it as CSV"
_CHUNK = 2**20
_END = "</smses>"
_start_of_a_message = re.compile(r"(?=<[sm]ms\s)")
_references = re.compile(r"(?:&#\d{1,7};)+")
_not_in_xml = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# `_unescaped` matches a `<` or `&` that the backup app should have escaped in the XML but did not,
# as in the texts "<#> Your code" and "R & B".
_unescaped = re.compile(r"<(?![A-Za-z_/?!])|&(?!#?\w+;)")


class _Piece(NamedTuple):
    """Holds a piece of a backup file's XML text, and says which message the piece belongs to.

    A piece has all or part of one message, or else the XML that comes before the first message.
    """

    # `message` says which message this piece of XML belongs to: the message's number (0 before the
    # first message), and the line on which the message starts.
    message: tuple[int, int]
    text: str


def read(text: Text) -> Table:
    return Table.of("SMS Backup & Restore", _rows(text.stream), _NAMES, "line")


def _rows(stream: TextIO) -> Iterator[Row]:
    ending, number, line = "", 0, 1

    def encoded(pieces: Iterable[_Piece]) -> Iterator[bytes]:
        nonlocal ending
        for piece in pieces:
            ending = (ending + piece.text).rstrip()[-len(_END) :]
            yield piece.text.encode()

    is_broken = False
    for (number, line), pieces in groupby(_pieces(stream), attrgetter("message")):
        chunks = encoded(pieces)
        try:
            events, is_broken = xml_events(chunks, "utf-8"), False
            if not number and next(events).value != "smses":
                raise SmsFilterError(_NO_BACKUP)
            if number and (cells := _cells(events)):
                yield Row(line, cells)
        except BrokenXmlError:
            if not number:
                raise SmsFilterError(_NO_BACKUP) from None
            is_broken = True
        # Read the XML that is left after this message, because it may hold the file's closing tag,
        # which shows that the file is complete.
        for _ in chunks:
            pass
        if is_broken:
            yield Row(line, [], "its XML is broken or cut short")
    if number and ending != _END:
        yield Row(line, [], f"the file is cut short after this; {REST_UNREAD}")


def _cells(events: Iterator[Event]) -> list[str] | None:
    """Return the cells of one `<sms>` or `<mms>` element, or None for an MMS with no text.

    The app also stores group chats and RCS messages as `<mms>` elements.
    """
    _, name, found, _ = next(events)
    if name == "sms":
        return [found.get(key, "") for key in _NAMES]
    text = ""
    for kind, name, part, _ in events:
        if (kind, name) == ("start", "part") and part.get("ct") == "text/plain":
            text = (text + part.get("text", ""))[:MAX_LINE_LENGTH]
        elif (kind, name) == ("end", "mms"):
            break
    return [text, *(found.get(key, "") for key in _MMS_NAMES)] if text else None


def _pieces(stream: TextIO) -> Iterator[_Piece]:
    """Yield the file's XML in pieces, with invalid characters repaired.

    A new piece starts at each `<sms>` or `<mms>` tag.
    """
    message, line = (0, 1), 1
    for chunk in _chunks(stream):
        for index, text in enumerate(_start_of_a_message.split(_mended(chunk))):
            message = (message[0] + 1, line) if index else message
            line += text.count("\n")
            yield _Piece(message, text)


def _chunks(stream: TextIO) -> Iterator[str]:
    """Yield the file's text in chunks that end after a space where possible.

    This keeps an XML character reference, such as `&#55357;`, from being split between two chunks.
    """
    held = ""
    while more := stream.read(_CHUNK):
        chunk = held + more
        end = chunk.rfind(" ", len(held)) + 1 or max(len(chunk.rstrip("&#;0123456789")), len(held))
        chunk, held = chunk[:end], chunk[end:]
        yield chunk
    yield held


def _mended(chunk: str) -> str:
    """Repair the invalid XML that the backup app writes.

    Three things are repaired: an emoji that is written as two character references (a surrogate
    pair), a control character, and an unescaped `<` or `&`.
    """
    chunk = _unescaped.sub(lambda found: f"&#{ord(found[0])};", chunk)
    return _not_in_xml.sub("\ufffd", _references.sub(_joined, chunk))


def _joined(found: re.Match[str]) -> str:
    halves = "".join(chr(min(int(number), 0x10FFFF)) for number in re.findall(r"\d+", found[0]))
    whole = _not_in_xml.sub(
        " ", halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
    return "".join(f"&#{ord(character)};" for character in whole)

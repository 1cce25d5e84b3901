"""Parse an XML document as a stream of events.

A document with a DOCTYPE is refused, so no custom entity is ever expanded or fetched.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple
from xml.parsers import expat

from smsfilter.config.errors import SmsFilterError

# The size limit for one XML tag is high because a phone's backup stores a whole picture in a single
# attribute.
_MAX_TAG_BYTES, _MAX_DEPTH = 32 * 2**20, 100


class Event(NamedTuple):
    """One event from the XML parser: the start of an element, the end of an element, or text."""

    kind: Literal["start", "end", "text"]
    # `value` is the element's name without its namespace prefix, or the text of a "text" event.
    value: str
    attributes: dict[str, str]
    line: int


def xml_events(chunks: Iterable[bytes], encoding: str | None = None) -> Iterator[Event]:
    parser, events, depth = expat.ParserCreate(encoding), list[Event](), 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > _MAX_DEPTH:
            raise SmsFilterError("its XML is nested too deeply")
        events.append(Event("start", name.rpartition(":")[2], attributes, parser.CurrentLineNumber))

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        events.append(Event("end", name.rpartition(":")[2], {}, 0))

    def refuse(*_: Any) -> None:
        raise SmsFilterError("its XML has a document type, whose entities are never read")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: events.append(Event("text", text, {}, 0))
    parser.StartDoctypeDeclHandler, parser.buffer_text, fed = refuse, True, 0
    try:
        for chunk in chunks:
            parser.Parse(chunk)
            if (fed := fed + len(chunk)) - parser.CurrentByteIndex > _MAX_TAG_BYTES:
                raise SmsFilterError("its XML has a tag of over 32 MB")
            yield from events
            events.clear()
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        yield from events
        raise BrokenXmlError(error.lineno) from None
    yield from events


class BrokenXmlError(ValueError):
    """Raised when an XML document is not well formed, or is truncated."""

    def __init__(self, line: int) -> None:
        super().__init__(f"its XML is broken at line {line}")

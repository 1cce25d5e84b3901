"""Read the little of SMPP 3.4 that a filter needs. A PDU is only ever forwarded as it came."""

import struct
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from smsfilter.producer.sms.parts import Place, split_header

RESPONSE = GENERIC_NACK = 0x8000_0000
SUBMIT_SM, DELIVER_SM, UNBIND, REPLACE_SM = 0x04, 0x05, 0x06, 0x07
ENQUIRE_LINK, SUBMIT_MULTI, DATA_SM = 0x15, 0x21, 0x103
BINDS = frozenset({0x01, 0x02, 0x09})
MESSAGES = frozenset({SUBMIT_SM, DELIVER_SM, REPLACE_SM, SUBMIT_MULTI, DATA_SM})

_HEADER, _TLV = struct.Struct(">4I"), struct.Struct(">2H")
_PAYLOAD, _SAR = 0x0424, (0x020C, 0x020E, 0x020F)
_HAS_HEADER, _RECEIPT = 0x40, 0x2C  # Bits of esm_class.
_LONGEST_NAME = 128  # SMPP allows an address 64 bytes. What follows is not kept.
_DISTRIBUTION_LIST = 2


class Status(IntEnum):
    """The values of command_status that the proxy answers with."""

    OK = 0x00
    BAD_LENGTH = 0x02
    NOT_BOUND = 0x04
    REFUSED = 0x45  # Gateways take it as final.
    SUBMIT_LATER = 0x58  # They try again after these two.
    DELIVER_LATER = 0x64


class MalformedError(ValueError):
    """A PDU ends before its fields do."""


class Pdu(NamedTuple):
    """A PDU's header, and all of its bytes."""

    command: int
    status: int
    sequence: int
    raw: bytes

    def reply(self, status: Status) -> bytes:
        """Return a response. Only a success has a body, which is an empty message id."""
        body = b"" if status else b"\0"
        length = _HEADER.size + len(body)
        return _HEADER.pack(length, self.command | RESPONSE, status, self.sequence) + body

    def nack(self) -> bytes:
        return _HEADER.pack(_HEADER.size, GENERIC_NACK, Status.BAD_LENGTH, self.sequence)

    def first_field(self) -> str:
        """Return a bind's system_id, or the message_id of a submit's response or a replace_sm."""
        return self.raw[_HEADER.size :].partition(b"\0")[0][:_LONGEST_NAME].decode("latin-1")


class Framer:
    """Cuts a stream of bytes into PDUs."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._buffer = max_bytes, bytearray()
        # One whose length is impossible. After it, nobody can tell where a PDU begins.
        self.broken: Pdu | None = None

    def feed(self, data: bytes) -> list[Pdu]:
        """Return the PDUs that these bytes complete."""
        buffer, at, found = self._buffer, 0, []
        buffer += data
        while len(buffer) - at >= _HEADER.size and not self.broken:
            length, command, status, sequence = _HEADER.unpack_from(buffer, at)
            if not _HEADER.size <= length <= self._max_bytes:
                self.broken = Pdu(command, status, sequence, b"")
            elif len(buffer) - at < length:
                break
            else:
                found.append(Pdu(command, status, sequence, bytes(buffer[at : at + length])))
                at += length
        del buffer[:at]
        return found


class Content(Struct, gc=False):
    """What a message's PDU carries."""

    sender: str
    recipients: tuple[str, ...]
    data: bytes  # Without its header.
    data_coding: int | None  # A replace_sm keeps that of the message that it replaces.
    place: Place | None
    is_receipt: bool


def read_content(pdu: Pdu) -> Content:
    """Read a PDU whose command is one of `MESSAGES`."""
    fields, command, data = _Fields(pdu.raw), pdu.command, b""
    fields.name()  # service_type, or message_id.
    sender = fields.address()
    if command == REPLACE_SM:
        recipients, esm_class = tuple[str, ...](), 0
    else:
        recipients = fields.destinations() if command == SUBMIT_MULTI else (fields.address(),)
        esm_class = fields.take(1 if command == DATA_SM else 3)[0]
    if command == DATA_SM:
        data_coding: int | None = fields.take(2)[1]
    else:
        fields.name()  # schedule_delivery_time
        fields.name()  # validity_period
        flags = fields.take(3 if command == REPLACE_SM else 5)
        data_coding, data = None if command == REPLACE_SM else flags[2], fields.take(flags[-1])

    # Only one of the two should have a text, but nothing that a centre may deliver goes unread.
    options = fields.options()
    payload = b"".join([value for tag, value in options if tag == _PAYLOAD])
    marks = {tag: int.from_bytes(value[:2]) for tag, value in options if tag in _SAR}
    place = Place(*(marks[tag] for tag in _SAR)) if len(marks) == len(_SAR) else None
    data, more = (data, payload) if data else (payload, b"")
    if esm_class & _HAS_HEADER:
        data, place = split_header(data, place)
    if more:
        data += b" " * (len(data) % 2) + more  # Or one odd byte would garble all of a UCS-2 text.
    return Content(sender, recipients, data, data_coding, place, bool(esm_class & _RECEIPT))


class _Fields:
    """Reads a body's fields one after another."""

    def __init__(self, raw: bytes) -> None:
        self._raw, self._at = raw, _HEADER.size

    def take(self, count: int) -> bytes:
        start, self._at = self._at, self._at + count
        if self._at > len(self._raw):
            raise MalformedError
        return self._raw[start : self._at]

    def name(self, after: int = 0) -> str:
        start = self._at + after
        end = self._raw.find(0, start)
        if end < 0:
            raise MalformedError
        self._at = end + 1
        return self._raw[start:end][:_LONGEST_NAME].decode("latin-1")

    def address(self) -> str:
        return self.name(after=2)  # Its type of number and its numbering plan.

    def destinations(self) -> tuple[str, ...]:
        return tuple(
            self.name() if self.take(1)[0] == _DISTRIBUTION_LIST else self.address()
            for _ in range(self.take(1)[0])
        )

    def options(self) -> list[tuple[int, bytes]]:
        """Return the TLVs. Some clients end a PDU with a stray byte, which can hold no text."""
        found = []
        while len(self._raw) - self._at >= _TLV.size:
            tag, length = _TLV.unpack(self.take(_TLV.size))
            found.append((tag, self.take(length)))
        return found

"""Read the little of SMPP 3.4 that a filter needs. A PDU is only ever forwarded as it came."""

import re
import struct
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from smsfilter.producer.sms.coding import Alphabet
from smsfilter.producer.sms.payload import Payload, Place, read_payload, with_type_of_number

RESPONSE = GENERIC_NACK = 0x8000_0000
SUBMIT_SM, DELIVER_SM, UNBIND, REPLACE_SM = 0x04, 0x05, 0x06, 0x07
ENQUIRE_LINK, SUBMIT_MULTI, DATA_SM, BROADCAST_SM = 0x15, 0x21, 0x103, 0x111
BINDS = frozenset({0x01, 0x02, 0x09})
MESSAGES = frozenset({SUBMIT_SM, DELIVER_SM, REPLACE_SM, SUBMIT_MULTI, DATA_SM, BROADCAST_SM})

_HEADER, _TLV = struct.Struct(">4I"), struct.Struct(">2H")
_PAYLOAD, _SAR = 0x0424, (0x020C, 0x020E, 0x020F)
_PORT, _RECEIPTED_MESSAGE_ID = 0x020B, 0x001E
_HAS_HEADER, _RECEIPT = 0x40, 0x2C  # Bits of esm_class.
_LONGEST_NAME = 128  # Longer names are cut to this length. SMPP allows an address 64 bytes.
_DISTRIBUTION_LIST = 2
# A response has an empty message id, and submit_multi's a count of failed addresses as well.
_RESPONSE_BODIES = {REPLACE_SM: b"", SUBMIT_MULTI: b"\0\0"}
# A receipt's text starts with fields such as "id:7 stat:DELIVRD". A quotation may follow.
_receipt_fields = re.compile(rb"(?:\s*(?:[a-z_]+|submit date|done date)[:=] ?[\w+/:.-]*+)++", re.I)
_receipt_names = re.compile(rb"\b(id|stat)(?:us)?[:=]", re.I)


class Status(IntEnum):
    """The values of command_status that the proxy answers with."""

    OK = 0x00
    BAD_LENGTH = 0x02
    NOT_BOUND = 0x04
    REFUSED = 0x45  # Gateways do not retry after this status.
    SUBMIT_LATER = 0x58  # Gateways retry after this status and after DELIVER_LATER.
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
        """Return a response to a message. Only submit_sm's may leave out its body on an error."""
        is_bare = status and self.command == SUBMIT_SM
        body = b"" if is_bare else _RESPONSE_BODIES.get(self.command, b"\0")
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
        # The first PDU with an impossible length. The start of any later PDU cannot be found.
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
    payload: Payload
    data_coding: int
    # Whether the PDU looks like a delivery receipt. A client's submit is scored even if it does.
    is_receipt: bool


def read_content(pdu: Pdu, alphabet: Alphabet, replaced_coding: int = 0) -> Content:
    """Read a PDU whose command is one of `MESSAGES`.

    A replace_sm has no data_coding, and keeps that of the message that it replaces.
    """
    fields, command = _Fields(pdu.raw), pdu.command
    recipients, esm_class, data_coding, data = tuple[str, ...](), 0, replaced_coding, b""
    fields.name()  # service_type, or message_id.
    sender = fields.address()
    if command == DATA_SM:
        recipients, (esm_class, _, data_coding) = (fields.address(),), fields.take(3)
    elif command == BROADCAST_SM:
        fields.name()  # message_id
        fields.take(1)  # priority_flag
        data_coding = fields.after_times(3)[1]
    elif command == REPLACE_SM:
        data = fields.take(fields.after_times(3)[-1])
    else:
        recipients = fields.destinations() if command == SUBMIT_MULTI else (fields.address(),)
        esm_class = fields.take(3)[0]
        _, _, data_coding, _, length = fields.after_times(5)
        data = fields.take(length)

    # Only one of short_message and message_payload should have a text. Both are read, because a
    # message centre may deliver either.
    options = fields.options()
    more = b"".join([value for tag, value in options if tag == _PAYLOAD])
    data, more = (data, more) if data else (more, b"")
    marks = {tag: int.from_bytes(value[:2]) for tag, value in options}
    payload = read_payload(
        data,
        data_coding,
        alphabet,
        has_header=bool(esm_class & _HAS_HEADER),
        place=Place(*map(marks.__getitem__, _SAR)) if marks.keys() >= {*_SAR} else None,
        has_port=_PORT in marks,
    )
    if more:  # Pad the first text to an even length, or the UCS-2 text after it would be garbled.
        payload.data += (
            b" " * (len(payload.data) % 2) + read_payload(more, data_coding, alphabet).data
        )
    is_receipt = command in (DELIVER_SM, DATA_SM) and bool(
        esm_class & _RECEIPT
        or _RECEIPTED_MESSAGE_ID in marks
        or _reads_as_receipt(data)
        or _reads_as_receipt(payload.data.replace(b"\0", b""))  # In packed GSM, or in UCS-2.
    )
    return Content(sender, recipients, payload, data_coding, is_receipt)


def _reads_as_receipt(text: bytes) -> bool:
    fields = _receipt_fields.match(text)
    return bool(fields and len({*_receipt_names.findall(fields[0].lower())}) == 2)


class _Fields:
    """Reads a body's fields one after another."""

    def __init__(self, raw: bytes) -> None:
        self._raw, self._at = raw, _HEADER.size

    def take(self, count: int) -> bytes:
        start, self._at = self._at, self._at + count
        if self._at > len(self._raw):
            raise MalformedError
        return self._raw[start : self._at]

    def name(self) -> str:
        start, end = self._at, self._raw.find(0, self._at)
        if end < 0:
            raise MalformedError
        self._at = end + 1
        return self._raw[start:end][:_LONGEST_NAME].decode("latin-1")

    def address(self) -> str:
        type_of_number, _ = self.take(2)  # The second is its numbering plan.
        return with_type_of_number(self.name(), type_of_number)

    def after_times(self, count: int) -> bytes:
        """Skip schedule_delivery_time and validity_period, and return the bytes that follow."""
        self.name()
        self.name()
        return self.take(count)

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

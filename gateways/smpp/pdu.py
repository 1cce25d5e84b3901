"""Parse the parts of SMPP 3.4 PDUs that the filter needs, and build the proxy's own responses.

A PDU is never re-encoded: the proxy forwards the bytes that it received.
"""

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
# `_HAS_HEADER` and `_RECEIPT` are masks that test a PDU's esm_class field for a user data header
# and for a delivery receipt.
_HAS_HEADER, _RECEIPT = 0x40, 0x2C
# A string field, such as an address or a system_id, is cut to `_LONGEST_NAME` bytes when it is
# read. A valid SMPP address has at most 64 bytes.
_LONGEST_NAME = 128
_DISTRIBUTION_LIST = 2
# When the proxy answers a message itself, the response's body is normally an empty message id.
# `_RESPONSE_BODIES` has the two exceptions. The response to replace_sm has no body. The response to
# submit_multi has the empty id and then a count of failed addresses, which is 0.
_RESPONSE_BODIES = {REPLACE_SM: b"", SUBMIT_MULTI: b"\0\0"}
# `_receipt_fields` matches the fields at the start of a delivery receipt's text, such as "id:7
# stat:DELIVRD". An excerpt of the original message may follow those fields.
_receipt_fields = re.compile(rb"(?:\s*(?:[a-z_]+|submit date|done date)[:=] ?[\w+/:.-]*+)++", re.I)
_receipt_names = re.compile(rb"\b(id|stat)(?:us)?[:=]", re.I)


class Status(IntEnum):
    """The values of command_status that the proxy answers with."""

    OK = 0x00
    BAD_LENGTH = 0x02
    NOT_BOUND = 0x04
    # `REFUSED` is a permanent error, so gateways do not retry the message.
    REFUSED = 0x45
    # `SUBMIT_LATER` and `DELIVER_LATER` are temporary errors, so gateways retry the message.
    SUBMIT_LATER = 0x58
    DELIVER_LATER = 0x64


class MalformedError(ValueError):
    """Raised when a PDU is too short to hold the fields that it should have."""


class Pdu(NamedTuple):
    """Holds the parsed header fields of an SMPP PDU, and the bytes of the whole PDU in `raw`."""

    command: int
    status: int
    sequence: int
    raw: bytes

    def reply(self, status: Status) -> bytes:
        """Return the bytes of a response to this message PDU, with the given status.

        An error response to submit_sm has no body. Error responses to other commands keep their
        usual body, because SMPP lets only submit_sm's response leave the body out.
        """
        is_bare = status and self.command == SUBMIT_SM
        body = b"" if is_bare else _RESPONSE_BODIES.get(self.command, b"\0")
        length = _HEADER.size + len(body)
        return _HEADER.pack(length, self.command | RESPONSE, status, self.sequence) + body

    def nack(self) -> bytes:
        return _HEADER.pack(_HEADER.size, GENERIC_NACK, Status.BAD_LENGTH, self.sequence)

    def first_field(self) -> str:
        """Return the first string field of the PDU's body.

        In a bind, that field is the system_id. In a replace_sm, or in the response to a submit, it
        is the message_id.
        """
        return self.raw[_HEADER.size :].partition(b"\0")[0][:_LONGEST_NAME].decode("latin-1")


class Framer:
    """Cuts a stream of bytes into PDUs."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._buffer = max_bytes, bytearray()
        # `broken` is the first PDU whose length field was too small or too large. Parsing stops
        # there, because the start of the next PDU cannot be found.
        self.broken: Pdu | None = None

    def feed(self, data: bytes) -> list[Pdu]:
        """Add `data` to the buffer, and then remove and return all complete PDUs."""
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
    """Holds the sender, the recipients and the payload that were read from a message's PDU."""

    sender: str
    recipients: tuple[str, ...]
    payload: Payload
    data_coding: int
    # `is_receipt` says whether the PDU looks like a delivery receipt. A message that a client
    # submits is scored even if it looks like a receipt.
    is_receipt: bool


def read_content(pdu: Pdu, alphabet: Alphabet, replaced_coding: int = 0) -> Content:
    """Parse the sender, the recipients and the payload from a PDU that carries a message.

    The PDU's command must be in `MESSAGES`. A replace_sm has no data_coding field, so it is read
    with `replaced_coding`, which is the data_coding of the message that it replaces.
    """
    fields, command = _Fields(pdu.raw), pdu.command
    recipients, esm_class, data_coding, data = tuple[str, ...](), 0, replaced_coding, b""
    fields.name()  # Skip the first field, which is service_type or, in a replace_sm, message_id.
    sender = fields.address()
    if command == DATA_SM:
        recipients, (esm_class, _, data_coding) = (fields.address(),), fields.take(3)
    elif command == BROADCAST_SM:
        fields.name()  # Skip the message_id field.
        fields.take(1)  # Skip the priority_flag field.
        data_coding = fields.after_times(3)[1]
    elif command == REPLACE_SM:
        data = fields.take(fields.after_times(3)[-1])
    else:
        recipients = fields.destinations() if command == SUBMIT_MULTI else (fields.address(),)
        esm_class = fields.take(3)[0]
        _, _, data_coding, _, length = fields.after_times(5)
        data = fields.take(length)

    # A PDU should have text in only one of short_message and message_payload. Both fields are read
    # anyway, because a message centre may deliver the text of either field.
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
    if more:
        # Append the text of message_payload to that of short_message. UCS-2 has two bytes a
        # character, so short_message is padded to an even length, or the appended text would be
        # garbled.
        payload.data += (
            b" " * (len(payload.data) % 2) + read_payload(more, data_coding, alphabet).data
        )
    is_receipt = command in (DELIVER_SM, DATA_SM) and bool(
        esm_class & _RECEIPT
        or _RECEIPTED_MESSAGE_ID in marks
        or _reads_as_receipt(data)
        # Also look for a delivery receipt's fields ("id:", "stat:") in text that is encoded as
        # packed GSM or UCS-2. `payload.data` has GSM already unpacked, and dropping its zero bytes
        # turns UCS-2 into ASCII.
        or _reads_as_receipt(payload.data.replace(b"\0", b""))
    )
    return Content(sender, recipients, payload, data_coding, is_receipt)


def _reads_as_receipt(text: bytes) -> bool:
    fields = _receipt_fields.match(text)
    return bool(fields and len({*_receipt_names.findall(fields[0].lower())}) == 2)


class _Fields:
    """Reads the fields of a PDU's body, one after another."""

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
        # An address starts with its type of number, and then its numbering plan, which is not used.
        type_of_number, _ = self.take(2)
        return with_type_of_number(self.name(), type_of_number)

    def after_times(self, count: int) -> bytes:
        """Skip the fields schedule_delivery_time and validity_period, and read `count` bytes."""
        self.name()
        self.name()
        return self.take(count)

    def destinations(self) -> tuple[str, ...]:
        return tuple(
            self.name() if self.take(1)[0] == _DISTRIBUTION_LIST else self.address()
            for _ in range(self.take(1)[0])
        )

    def options(self) -> list[tuple[int, bytes]]:
        """Return the PDU's optional parameters (TLVs), as pairs of a tag and a value.

        Some clients end a PDU with a stray byte. Trailing bytes that are too few to be a TLV are
        ignored, because they cannot hold any text.
        """
        found = []
        while len(self._raw) - self._at >= _TLV.size:
            tag, length = _TLV.unpack(self.take(_TLV.size))
            found.append((tag, self.take(length)))
        return found

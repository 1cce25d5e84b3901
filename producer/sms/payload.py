"""One short message as a network carries it: its header, its bytes and its parties."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

import phonenumbers
from msgspec import Struct

from smsfilter.producer.sms import coding
from smsfilter.store.policy.senders import SHORTEST_NUMBER

# The kinds of element in a user data header (3GPP TS 23.040, 9.2.3.24).
# The length of the reference in bytes, for each kind of element that marks a part.
_REFERENCE_BYTES = {0x00: 1, 0x08: 2}
_SINGLE_SHIFT, _LOCKING_SHIFT = 0x24, 0x25
_FOR_AN_APPLICATION = {0x04, 0x05, *range(0x70, 0x80)}  # Ports, and the SIM toolkit's security.
_INTERNATIONAL = 1  # A type of number.
_LONGEST_NUMBER = 15


class Place(NamedTuple):
    """Which part of which long message something is."""

    reference: int
    total: int
    number: int  # From 1.

    @property
    def is_valid(self) -> bool:
        """Whether a phone joins this part to others. If not, it shows it as a message by itself."""
        return self.total > 1 and 1 <= self.number <= self.total


class Payload(Struct, gc=False):
    """The bytes of one short message without their header, and how to read them."""

    data: bytes
    codec: str
    place: Place | None = None


class Sms(Struct, gc=False):
    """One short message, or one part of a long one, to one recipient."""

    payload: Payload
    sender: str | None
    recipient: str | None
    customer: str | None
    route: Hashable = None  # Parts are joined only if they have the same route and parties.


def read_payload(
    data: bytes,
    data_coding: int,
    alphabet: coding.Alphabet,
    *,
    has_header: bool = False,
    place: Place | None = None,
    has_port: bool = False,
) -> Payload:
    r"""Take off any user data header, and apply what it says.

    `place` and `has_port` are what the protocol says outside the header.

    >>> read_payload(b"\x05\x00\x03\x07\x02\x01Hello", 3, "gsm", has_header=True)
    Payload(data=b'Hello', codec='latin-1', place=Place(reference=7, total=2, number=1))
    """
    codec = coding.codec_of(data_coding, alphabet)
    may_be_packed = alphabet == "gsm-packed"
    size = data[0] + 1 if has_header and _starts_with_header(data, may_be_packed) else 0
    elements, data = dict(_elements(data[:size])) if size else {}, data[size:]
    for kind, value in elements.items():
        if _REFERENCE_BYTES.get(kind) == len(value) - 2:
            place = Place(int.from_bytes(value[:-2]), *value[-2:])
    if may_be_packed and coding.is_packed(data, codec, data_coding, size):
        data, codec = coding.unpack(data, size), coding.GSM
    shifts = [int.from_bytes(elements.get(kind, b"")) for kind in (_LOCKING_SHIFT, _SINGLE_SHIFT)]
    if any(shifts) and (codec == coding.GSM or data_coding == 0):
        codec = coding.national_gsm(*shifts)
    elif codec == coding.BINARY and (has_port or elements.keys() & _FOR_AN_APPLICATION):
        codec = coding.APPLICATION_DATA
    return Payload(data, codec, place)


def with_type_of_number(address: str, type_of_number: int) -> str:
    """Give an international number its plus, so that no region takes it for a home number.

    Some clients mark every address as international, so an address that cannot be an international
    number is left unchanged.

    >>> [with_type_of_number(one, 1) for one in ("4740612345", "07700900123", "87121", "Shop")]
    ['+4740612345', '07700900123', '87121', 'Shop']
    """
    is_number = address.isascii() and address.isdecimal()
    if type_of_number != _INTERNATIONAL or not is_number:
        return address
    return f"+{address}" if _may_be_international(address[:4], len(address)) else address


@lru_cache(maxsize=2**14)
def _may_be_international(start: str, length: int) -> bool:
    is_in_range = SHORTEST_NUMBER <= length <= _LONGEST_NUMBER
    return is_in_range and phonenumbers.is_possible_number_string(f"+{start:5<{length}}", "ZZ")


def _starts_with_header(data: bytes, may_be_packed: bool) -> bool:
    """Return whether the data really starts with a user data header.

    Some clients set the header flag on a text that has none, and its start must not be dropped.
    """
    if not data or data[0] >= len(data):
        return False
    header = data[: data[0] + 1]
    if sum(2 + header[at + 1] for at in _starts(header)) == data[0] > 0:  # It is well formed.
        return not coding.reads_as_text(header[1:], least=1)
    is_ucs_2 = coding.reads_as_text(data[: max(len(header), 16)], coding.UCS_2)
    return not (is_ucs_2 or may_be_packed or coding.reads_as_text(header[1:], least=0.8))


def _elements(header: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the kind and the value of each element of a header."""
    for at in _starts(header):
        yield header[at], header[at + 2 : at + 2 + header[at + 1]]


def _starts(header: bytes) -> Iterator[int]:
    at = 1
    while at + 2 <= len(header):
        yield at
        at += 2 + header[at + 1]

"""Represent a raw SMS, parse its user data header, and normalise its addresses."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

import phonenumbers
from msgspec import Struct

from smsfilter.producer.sms import coding
from smsfilter.store.policy.senders import SHORTEST_NUMBER

# The next constants identify elements of a user data header (3GPP TS 23.040, 9.2.3.24). Two kinds
# of element mark an SMS as a part of a multipart message, and hold the reference number that all
# the parts share. `_REFERENCE_BYTES` maps each kind's identifier to that number's length in bytes.
_REFERENCE_BYTES = {0x00: 1, 0x08: 2}
_SINGLE_SHIFT, _LOCKING_SHIFT = 0x24, 0x25
# The header elements in `_FOR_AN_APPLICATION` show that a message is for an application and not for
# a person. They are port numbers, and the SIM toolkit's security headers.
_FOR_AN_APPLICATION = {0x04, 0x05, *range(0x70, 0x80)}
# `_INTERNATIONAL` is the type of number (TON) that marks an address as an international number.
_INTERNATIONAL = 1
_LONGEST_NUMBER = 15


class Place(NamedTuple):
    """Identifies one part of a multipart message, such as part 2 of 3 of the message with id 7.

    `reference` is the id that all parts of the message share.
    """

    reference: int
    total: int
    number: int  # `number` is the part's position in the message, counted from 1.

    @property
    def is_valid(self) -> bool:
        """Whether the part's numbering is valid, so that a phone would join it to other parts.

        A phone shows a part with invalid numbering as a separate message.
        """
        return self.total > 1 and 1 <= self.number <= self.total


class Payload(Struct, gc=False):
    """Holds the bytes of one SMS without its user data header, and the codec to decode them.

    If the SMS is a part of a multipart message, `place` says which part it is.
    """

    data: bytes
    codec: str
    place: Place | None = None


class Sms(Struct, gc=False):
    """Holds one SMS, or one part of a multipart message, that is addressed to one recipient."""

    payload: Payload
    sender: str | None
    recipient: str | None
    customer: str | None
    # `route` identifies the way by which the SMS came, such as its direction through the proxy.
    # Parts are joined only if they have the same route, customer, sender and recipient.
    route: Hashable = None


def read_payload(
    data: bytes,
    data_coding: int,
    alphabet: coding.Alphabet,
    *,
    has_header: bool = False,
    place: Place | None = None,
    has_port: bool = False,
) -> Payload:
    r"""Return the payload of an SMS, after removing and parsing any user data header.

    The header can give a part number, national language tables or an application port. SMPP can
    also give the part number and the port outside the header: pass those as `place` and `has_port`.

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
    """Return the address with a leading "+" if its type of number says that it is international.

    The "+" keeps the address from being read as a national number. Some clients mark every address
    as international, so an address that cannot be an international number is left unchanged.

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

    Some clients set the header flag on a message that has no header. Trusting the flag would cut
    off the start of that message's text.
    """
    if not data or data[0] >= len(data):
        return False
    header = data[: data[0] + 1]
    if sum(2 + header[at + 1] for at in _starts(header)) == data[0] > 0:
        # These bytes have the structure of a user data header: the lengths of its elements add up
        # to its stated length. Text can do that by chance, so bytes that are all readable are still
        # taken as text.
        return not coding.reads_as_text(header[1:], least=1)
    is_ucs_2 = coding.reads_as_text(data[: max(len(header), 16)], coding.UCS_2)
    return not (is_ucs_2 or may_be_packed or coding.reads_as_text(header[1:], least=0.8))


def _elements(header: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the identifier and the value of each information element in a user data header."""
    for at in _starts(header):
        yield header[at], header[at + 2 : at + 2 + header[at + 1]]


def _starts(header: bytes) -> Iterator[int]:
    at = 1
    while at + 2 <= len(header):
        yield at
        at += 2 + header[at + 1]

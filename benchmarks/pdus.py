"""Build and parse SMPP PDUs (packets), for the tests and the benchmark of the SMPP proxy.

This module uses none of the proxy's code, so that the two cannot share a mistake.
"""

import struct

SUBMIT, DELIVER, UNBIND, REPLACE, BIND, ENQUIRE, MULTI, DATA = 4, 5, 6, 7, 9, 0x15, 0x21, 0x103
BROADCAST, RESPONSE, PAYLOAD = 0x111, 0x8000_0000, 0x0424


def pdu(command, sequence, body=b"", status=0):
    return struct.pack(">4I", 16 + len(body), command, status, sequence) + body


def header(raw):
    """Return a PDU's command id, status and sequence number."""
    return struct.unpack_from(">3I", raw, 4)


def tlv(tag, value):
    return struct.pack(">2H", tag, len(value)) + value


def bind(name="acme", password="secret", sequence=1):
    return pdu(BIND, sequence, f"{name}\0{password}\0\0\x34\0\0\0".encode())


def message(
    sequence,
    data,
    *,
    command=SUBMIT,
    coding=3,
    esm=0,
    sender="Shop",
    to="447700900123",
    more=b"",
    ton=1,
):
    data = data.encode("utf-16-be" if coding == 8 else "latin-1") if isinstance(data, str) else data
    source, target = (bytes([ton, 1]) + name.encode() + b"\0" for name in (sender, to))
    text = bytes([len(data) % 256]) + data
    body = {
        DATA: b"\0" + source + target + bytes([esm, 0, coding]) + tlv(PAYLOAD, data),
        BROADCAST: b"\0" + source + bytes([0, 0, 0, 0, 0, coding, 0]) + tlv(PAYLOAD, data),
        REPLACE: f"id{to}\0".encode() + source + b"\0\0\0\0" + text,
    }.get(command)
    if body is None:
        target = b"\2\1" + target + b"\2a-list\0" if command == MULTI else target
        body = b"\0" + source + target + bytes([esm, 0, 0, 0, 0, 0, 0, coding, 0]) + text
    return pdu(command, sequence, body + more)


def split(buffer):
    """Remove the complete PDUs from the front of a bytearray, and return them."""
    found, at = [], 0
    while len(buffer) - at >= (length := max(16, int.from_bytes(buffer[at : at + 4]))):
        found.append(bytes(buffer[at : at + length]))
        at += length
    del buffer[:at]
    return found


def answer(raw):
    """Return the response that a simulated SMS centre gives to a PDU.

    A bind succeeds only with the password "secret".
    """
    command, _, sequence = header(raw)
    if command >= RESPONSE:
        return b""
    if command == BIND:
        is_right = b"\0secret\0" in raw
        return pdu(BIND | RESPONSE, sequence, b"centre\0" * is_right, 0 if is_right else 0x0E)
    if command in (SUBMIT, MULTI, DATA, BROADCAST):
        return pdu(command | RESPONSE, sequence, f"id{sequence}\0".encode())
    is_known = command in (UNBIND, REPLACE, ENQUIRE)
    return pdu(command * is_known | RESPONSE, sequence, status=0 if is_known else 3)

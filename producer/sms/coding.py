"""Which alphabet a `data_coding` names (SMPP 3.4, 5.2.19, and GSM 03.38, 4)."""

import codecs
from typing import Literal

import gsm0338

Alphabet = Literal["gsm", "latin-1", "utf-8"]  # What two parties may have agreed that 0 means.

_GSM, _UCS_2 = gsm0338.Codec.NAME, "utf-16-be"
_NAMED: dict[int, str | None] = {
    1: "latin-1",  # ASCII, of which it is a superset.
    2: None,
    3: "latin-1",
    4: None,
    5: "shift_jis",
    6: "iso8859-5",
    7: "iso8859-8",
    8: _UCS_2,
    9: None,  # Pictograms.
    10: "iso2022_jp",
    13: "euc_jp",
    14: "euc_kr",
}
_ESCAPE, _COMPRESSED = 0x1B, 0x20


def codec_of(data_coding: int, alphabet: Alphabet) -> str | None:
    """Return Python's name for the alphabet, or None if the message is binary.

    >>> [codec_of(number, "gsm") for number in (0, 3, 4, 0x18, 0xF1, 0xF5)]
    ['gsm03.38', 'latin-1', None, 'utf-16-be', 'gsm03.38', None]
    """
    default = _GSM if alphabet == "gsm" else alphabet
    if data_coding < 0x10:
        return _NAMED.get(data_coding, default)
    if data_coding < 0x80:
        by_its_bits = (default, None, _UCS_2, default)[data_coding >> 2 & 3]
        return None if data_coding & _COMPRESSED else by_its_bits
    if data_coding >= 0xF0:
        return None if data_coding & 4 else default
    return _UCS_2 if data_coding >= 0xE0 else default


def decode(data: bytes, codec: str) -> str:
    r"""Return the text as a phone would show it.

    >>> decode(b"\x01\x35 \x00 \x1b\x65 F\x1bREE", "gsm03.38")
    '£5 @ € FREE'
    """
    return data.decode(codec, "as a phone does" if codec == _GSM else "replace")


def _skip_unknown_escape(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "" if error.object[error.start] == _ESCAPE else "\ufffd", error.start + 1


codecs.register_error("as a phone does", _skip_unknown_escape)

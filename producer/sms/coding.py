"""Decode a message's bytes into text (SMPP 3.4, section 5.2.19, and 3GPP TS 23.038).

The `data_coding` field cannot be trusted: the sender chooses it, and gateways deliver readable text
under any value. So it is only a first guess at the encoding. Bytes that are clearly text in another
encoding are decoded with that other encoding.
"""

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import Literal

import gsmcodecs

# `Alphabet` lists the encodings that a `data_coding` of 0 can stand for. SMPP leaves the choice to
# the two ends of a connection.
Alphabet = Literal["gsm", "gsm-packed", "latin-1", "utf-8"]

GSM, UCS_2 = "gsm23.038", "utf-16-be"
# `BINARY` and `APPLICATION_DATA` are used in place of a codec's name for data that is not marked as
# text. `APPLICATION_DATA` is binary data that is addressed to an application or a SIM card.
BINARY, APPLICATION_DATA = "binary", "application data"

_NAMED = {
    1: "latin-1",  # A data_coding of 1 means ASCII, which is a subset of Latin-1.
    2: BINARY,
    3: "latin-1",
    4: BINARY,
    5: "shift_jis",
    6: "iso8859-5",
    7: "iso8859-8",
    8: UCS_2,
    9: BINARY,  # A data_coding of 9 means pictograms, which are treated as binary data.
    10: "iso2022_jp",
    13: "euc_jp",
    14: "euc_kr",
}
_COMPRESSED, _LANGUAGES = 0x20, 14
_MOSTLY = 0.9
# Binary data is taken to contain text if, read as UCS-2, it has `_RUN` readable characters in a
# row. Random bytes are unlikely to give such a long sequence.
_RUN = 20
# To decide whether bytes are text, only the first `_SAMPLE` characters are examined.
_SAMPLE = 1000
_three_words = re.compile(rb"[A-Za-z]{2}[!,.:?]? [!-~]{1,20} [!-~]{0,20}[A-Za-z]{2}")
# `_two_words` matches two ASCII words with a space or a dot between them, so it also matches a host
# name.
_two_words = re.compile(rb"[A-Za-z]{4}[ .][A-Za-z]{2}")
# `_alphabet_in_ucs_2` recognises UCS-2 text in an alphabetic script, such as Latin or Cyrillic.
# Each such letter is two bytes, of which the first is an ASCII control code: "A" is 00 41, and
# Cyrillic "Д" is 04 14. Text with one byte per character rarely contains control codes.
_alphabet_in_ucs_2 = re.compile(rb"(?:[\0-\x09\x0e].){4}(?:[\0-\x20\x80-\xff].)*", re.DOTALL)
_voicemail_or_card = re.compile(rb"//VVM:|MBOXUPDATE\?|STATE\?|BEGIN:V")
_gsm_only = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]")
_escape = re.compile("\x1b(.?)", re.DOTALL)


def codec_of(data_coding: int, alphabet: Alphabet) -> str:
    """Return the name of the codec that a `data_coding` value stands for, or `BINARY`.

    >>> [codec_of(number, "utf-8") for number in (0, 3, 4, 0x18, 0xF1, 0xF5)]
    ['utf-8', 'latin-1', 'binary', 'utf-16-be', 'gsm23.038', 'binary']
    """
    if data_coding == 0:
        return GSM if alphabet.startswith("gsm") else alphabet
    if data_coding < 0x10:
        return _NAMED.get(data_coding, GSM)
    if data_coding < 0x80:
        by_its_bits = (GSM, BINARY, UCS_2, GSM)[data_coding >> 2 & 3]
        return BINARY if data_coding & _COMPRESSED else by_its_bits
    if data_coding >= 0xF0:
        return BINARY if data_coding & 4 else GSM
    return UCS_2 if data_coding >= 0xE0 else GSM


def national_gsm(locking_shift: int, single_shift: int) -> str:
    """Return the name of the GSM 7-bit codec that uses the given national language tables.

    `locking_shift` is the language number of the main table, and `single_shift` is that of the
    table for escaped characters. An unknown number selects the default table.
    """
    known = [number if number < _LANGUAGES else 0 for number in (locking_shift, single_shift)]
    return f"{GSM}-{known[0]}-{known[1]}" if any(known) else GSM


def decode(data: bytes, codec: str) -> str | None:
    r"""Return the text as a phone would show it, or None if the bytes are really binary.

    >>> decode(b"\x01\x35 \x00 \x1b\x65 F\x1bREE", GSM), decode(b"Call me", BINARY)
    ('£5 @ € FREE', 'Call me')
    >>> decode(b"\x02\x70\x00\x9c\xf1", BINARY)
    """
    if codec != APPLICATION_DATA and _alphabet_in_ucs_2.fullmatch(data):
        return data.decode(UCS_2, "replace")
    if codec in (BINARY, APPLICATION_DATA):
        return _text_in_binary(data) if codec == BINARY else _text_for_application(data)
    if codec == UCS_2 and _is_plain_words(data):
        return _in_single_bytes(data)
    if codec in (GSM, "latin-1") and not data.isascii():
        with suppress(UnicodeDecodeError):
            return data.decode()
    return _in_gsm(data, codec) if codec.startswith(GSM) else data.decode(codec, "replace")


def reads_as_text(data: bytes, codec: str = "utf-8", least: float = _MOSTLY) -> bool:
    """Return whether `data`, decoded with `codec`, looks like text that a person wrote.

    It does if commonly written characters make up at least the share `least` of the text.
    """
    text = data[: 2 * _SAMPLE].decode(codec, "replace")[:_SAMPLE]
    return bool(text) and sum(map(_is_written, text)) >= least * len(text)


def is_packed(data: bytes, codec: str, data_coding: int, header_bytes: int) -> bool:
    """Return whether `data` is GSM text that is packed into 7 bits per character.

    This is called only for connections whose alphabet is `gsm-packed`. Even there, some gateways
    pack only the messages whose `data_coding` is 0, so the bytes must be examined. For example, a
    byte above 127 shows that GSM text is packed, because unpacked text uses only 0 to 127.
    """
    if codec == BINARY:
        return _is_plain_words(unpack(data, header_bytes))
    return codec == GSM and (not data.isascii() or not (data_coding or _is_plain_words(data)))


def unpack(data: bytes, header_bytes: int) -> bytes:
    """Unpack 7-bit GSM text into one byte per character.

    If the text came after a header of `header_bytes` bytes, its first bits are padding and are
    skipped.

    >>> unpack(bytes.fromhex("e8329bfd06"), 0)
    b'hello'
    """
    bits = "".join([f"{byte:08b}"[::-1] for byte in data])[-8 * header_bytes % 7 :]
    septets = bytes([int(bits[at : at + 7][::-1], 2) for at in range(0, len(bits) - 6, 7)])
    is_padded = len(bits) % 7 == 0 and septets[-1:] in (b"\0", b"\r")
    return septets[:-1] if is_padded else septets


def _is_plain_words(data: bytes) -> bool:
    """Return whether bytes are words in ASCII, whatever coding they are marked with."""
    return 0 not in data and bool(_two_words.search(data)) and reads_as_text(data)


def _text_for_application(data: bytes) -> str | None:
    """Return the text of a binary message that is addressed to an application or a SIM card.

    Return None unless the bytes are an ordinary sentence. For example, a WAP push has a readable
    link and title, but gives None because of the zero bytes that end them: a sentence in a
    single-byte encoding has no zero bytes.
    """
    if reads_as_text(data, UCS_2, least=1) and b"\0 " in data:
        return data.decode(UCS_2, "replace")
    is_sentence = b" " in data and 0 not in data and reads_as_text(data)
    return _in_single_bytes(data) if is_sentence and not _voicemail_or_card.match(data) else None


def _text_in_binary(data: bytes) -> str | None:
    """Return the readable text in a payload whose coding says binary, or None if it has none.

    The text is found even if it is only a part of the payload.
    """
    if not data or reads_as_text(data):
        return _in_single_bytes(data)
    wide = data.decode(UCS_2, "replace")
    has_run = bytes([True] * _RUN) in bytes(map(_is_written, wide))
    readings = [wide] if has_run or reads_as_text(data, UCS_2) else []
    readings += [_in_single_bytes(data)] if _three_words.search(data) else []
    return " ".join(readings) or None


def _in_single_bytes(data: bytes) -> str:
    return decode(data, GSM if _gsm_only.search(data) else "latin-1") or ""


def _in_gsm(data: bytes, codec: str) -> str:
    """Decode unpacked GSM 7-bit text.

    As on a phone, the escape byte is ignored if it starts an unknown escape sequence. A byte above
    127 is read as Latin-1.
    """
    letters, escaped = _tables(codec)
    first, *rest = _escape.split(data.decode("latin-1"))
    pieces = [first.translate(letters)]
    for code, following in zip(rest[::2], rest[1::2], strict=True):
        pieces += [escaped.get(code) or code.translate(letters), following.translate(letters)]
    return "".join(pieces)


@cache
def _tables(codec: str) -> tuple[list[str], dict[str, str]]:
    """Return a GSM codec's two decoding tables: for plain bytes, and for bytes after an escape."""
    read = gsmcodecs.Codec(*map(int, codec.split("-")[1:])).decode
    letters = [read(bytes([code]), "ignore")[0] for code in range(128)]
    return letters, {chr(code): read(bytes([0x1B, code]), "ignore")[0] for code in range(128)}


@lru_cache(maxsize=2**16)
def _is_written(character: str) -> bool:
    """Return whether a character is in common use in written text.

    Rare Chinese and Korean characters do not count, because random bytes often decode to them.
    """
    if character < "\u1100" or "\u1e00" <= character < "\u2800" or character > "\uffff":
        return character.isprintable() or character in "\n\r\t"
    return any(character.encode(codec, "ignore") for codec in ("gb2312", "big5", "shift_jis")) or (
        len(character.encode("euc_kr", "ignore")) == 2
    )

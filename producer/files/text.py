"""Detect a file's encoding, and decode its bytes into text."""

import codecs
import io
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

import chardet

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.source import Source

MAX_LINE_LENGTH, _MOST_SKIPPED = 2**20, 16
TOO_LONG = f"it is longer than {MAX_LINE_LENGTH:,} characters"
_START_BYTES, _LINES_CHECKED = 2**20, 200
# These constants decide whether to accept the chardet library's best guess at a file's encoding.
# The guess needs a confidence of at least `_LEAST_CONFIDENCE`. Its confidence must also be `_LEAD`
# times that of the next guess that would give a different text. For Windows-1252, the commonest
# encoding, the smaller factor `_USUAL_LEAD` is enough.
_LEAST_CONFIDENCE, _LEAD, _USUAL_LEAD = 0.03, 1.25, 1.05
_USUAL = "Windows-1252"
# `_NAMES` replaces a detected encoding with a superset of it. For example, ISO-8859-1 is read as
# Windows-1252, as browsers do.
_NAMES: dict[str | None, str] = {"ascii": "utf-8", "ISO-8859-1": _USUAL}


class Text(NamedTuple):
    """A decoded text file, which can be read once. All line endings are converted to newlines."""

    # In `stream`, a byte that cannot be decoded becomes a lone surrogate character instead of
    # raising an error. So only the row with that byte is rejected.
    stream: TextIO
    # `start` holds the file's first whole lines, so that the format can be detected without
    # consuming `stream`.
    start: str
    is_cut: bool  # `is_cut` is True if the file is longer than the lines in `start`.
    encoding: str


def open_text(source: Source, encoding: str | None) -> Text:
    encoding = encoding or _detect_encoding(source.head)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        stream = io.TextIOWrapper(io.BufferedReader(source), codec, "surrogateescape")
    except LookupError:
        raise SmsFilterError(f"unknown encoding: {encoding}") from None
    start = source.head[:_START_BYTES].decode(encoding, "replace").removeprefix("\ufeff")
    start, is_cut = io.StringIO(start, newline=None).read(), len(source.head) > _START_BYTES
    return Text(stream, (is_cut and start.rpartition("\n")[0]) or start, is_cut, encoding)


def _detect_encoding(head: bytes) -> str:
    """Return the encoding that chardet detects in a file's first bytes, or raise if it is unclear.

    A single invalid byte in a UTF-8 file makes chardet guess another encoding. So the ftfy library
    is used to check whether the file is UTF-8 after all.
    """
    telling = b"".join(line for line in head.splitlines(keepends=True) if not line.isascii())
    # Where possible, give chardet only the lines with non-ASCII bytes. Otherwise many ASCII lines
    # would outweigh the few lines that reveal the encoding.
    sample = head if b"\0" in head else telling or head
    found = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=not head.isascii(),
        max_bytes=max(1, len(sample)),
    )
    guesses = [(_NAMES.get(g["encoding"], g["encoding"]), g["confidence"]) for g in found]
    encoding, confidence = guesses[0]
    if encoding and encoding.lower().startswith("utf"):
        return encoding
    if encoding and _is_misread_utf_8(telling):
        return "utf-8"
    if encoding and confidence >= _LEAST_CONFIDENCE:
        reading = sample.decode(encoding, "replace")
        rivals = (c for name, c in guesses if name and sample.decode(name, "replace") != reading)
        if confidence >= next(rivals, 0) * (_USUAL_LEAD if encoding == _USUAL else _LEAD):
            return encoding
    raise SmsFilterError("it is not text, or its encoding is unclear; name that with --encoding")


def _is_misread_utf_8(telling: bytes) -> bool:
    from ftfy import fix_encoding_and_explain

    lines = (line[:500].decode("latin-1") for line in telling.splitlines())
    repairs = [fix_encoding_and_explain(line).explanation for line in islice(lines, _LINES_CHECKED)]
    return 3 * sum(("decode", "utf-8") in (steps or ()) for steps in repairs) > len(repairs)


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str | None]]:
    """Yield each line of a file as a pair of its line number and its text.

    For a line over `MAX_LINE_LENGTH`, the text is None, and the line is never loaded whole.
    """
    number = 0
    while line := text.readline(MAX_LINE_LENGTH):
        number += 1
        if len(line) < MAX_LINE_LENGTH or line.endswith("\n"):
            yield number, line
            continue
        rest = (text.readline(MAX_LINE_LENGTH) for _ in range(_MOST_SKIPPED))
        if not any(not part or part.endswith("\n") for part in rest):
            raise SmsFilterError(f"line {number} is over {_MOST_SKIPPED} million characters long")
        yield number, None

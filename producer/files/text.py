"""A file's bytes as text."""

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
_LEAST_CONFIDENCE = 0.08  # chardet's wild guesses lie below this, and its right ones above.


class Text(NamedTuple):
    """A text file, to read once. Every line ends with a plain newline."""

    stream: TextIO  # A byte that does not decode is a lone surrogate, and spoils only its own row.
    start: str  # Its first whole lines, to look at beforehand.
    is_cut: bool  # There is more than that.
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
    """Ask chardet. One bad byte makes it misread UTF-8, and ftfy tells when it has."""
    guess = chardet.detect(
        head,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=not head.isascii(),
        max_bytes=max(1, len(head)),
    )
    encoding = (guess["encoding"] or "").replace("ascii", "utf-8")
    if encoding.lower().startswith("utf"):
        return encoding
    if encoding and _is_misread_utf_8(head):
        return "utf-8"
    if not encoding or guess["confidence"] < _LEAST_CONFIDENCE:
        raise SmsFilterError(
            "it is not text, or its encoding is unclear; name that with --encoding"
        )
    return "Windows-1252" if encoding == "ISO-8859-1" else encoding  # As browsers read it.


def _is_misread_utf_8(head: bytes) -> bool:
    from ftfy import fix_encoding_and_explain

    lines = (line[:500].decode("latin-1") for line in head.splitlines() if not line.isascii())
    repairs = [fix_encoding_and_explain(line).explanation for line in islice(lines, _LINES_CHECKED)]
    return 3 * sum(("decode", "utf-8") in (steps or ()) for steps in repairs) > len(repairs)


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str | None]]:
    """Yield each line with its newline. One that is too long is None, and is never held whole."""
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

"""From a path, or standard input, to lines of text."""

import codecs
import gzip
import io
import os
import select
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import chardet

from smsfilter.config.errors import SmsFilterError

_HEAD_BYTES = 8 * 2**20
_QUIET_S = 0.5  # A pipe that pauses for this long is a live feed, and no more of it is awaited.
_GZIP, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Source(io.RawIOBase):
    """A file's bytes, unzipped. `head` is its start, which is then read again with the rest."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        self.before_waiting: Callable[[], None] = lambda: None
        self._open = ExitStack()
        with self.plain_errors():
            self._file: Any = self._open.enter_context(
                io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
            )
            status = os.fstat(self._file.fileno())
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
            self.head = self._read_head()
            self._unread, self.position = memoryview(self.head), 0
            self._read: Callable[[int], bytes] = self._read_raw
            if self.head.startswith(_GZIP):
                self._unzip()
        if self.head.startswith(_OLD_EXCEL):
            raise SmsFilterError(f"{self.name} is an .xls or encrypted workbook; save it as .xlsx")

    @property
    def is_workbook(self) -> bool:
        return self.head.startswith(_ZIP)

    def detect_encoding(self) -> str:
        encoding = chardet.detect(
            self.head,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=not self.head.isascii(),
            max_bytes=max(1, len(self.head)),
        )["encoding"]
        if encoding is None:
            raise SmsFilterError(f"{self.name} is not text; if it is, name its --encoding")
        return "utf-8" if encoding == "ascii" else encoding

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self.plain_errors():
            data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._open.close()
        super().close()

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise SmsFilterError(f"cannot read {self.name}: {cause}") from None

    def _read_head(self) -> bytes:
        head = bytearray()
        while len(head) < _HEAD_BYTES and (b"\n" not in head or self._has_more(_QUIET_S)):
            if not (block := self._file.read(_HEAD_BYTES)):
                break
            head += block
        return bytes(head)

    def _read_raw(self, size: int) -> bytes:
        if self._unread:
            data, self._unread = bytes(self._unread[:size]), self._unread[size:]
        else:
            if not self._has_more(0):
                self.before_waiting()
            data = self._file.read(size)
        self.position += len(data)
        return data

    def _has_more(self, within_s: float) -> bool:
        return bool(select.select([self._file], [], [], within_s)[0])

    def _unzip(self) -> None:
        unzipped = gzip.GzipFile(fileobj=_Reader(self._read_raw))
        self.head = unzipped.read(_HEAD_BYTES)
        head = io.BytesIO(self.head)
        self._read = lambda size: head.read(size) or unzipped.read1(size)


class _Reader(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self.read = read  # type: ignore[assignment, method-assign]


def as_text(stream: io.BufferedReader, encoding: str) -> io.TextIOWrapper:
    """A byte that does not decode spoils only its own row. Every line ends with a plain newline."""
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding, "surrogateescape")
    except LookupError:
        raise SmsFilterError(f"unknown encoding: {encoding}") from None

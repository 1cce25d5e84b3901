"""Read the bytes of a file or of standard input, and unpack them if they are gzip or zip."""

import gzip
import io
import os
import re
import select
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from lzma import LZMAError
from pathlib import PurePath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from smsfilter.config.errors import SmsFilterError

_HEAD_BYTES = 8 * 2**20
# If a pipe sends nothing for `_QUIET_S` seconds, it is treated as a live feed. Its format is then
# detected from the bytes received so far, without waiting for more.
_QUIET_S = 0.5
_GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
# A compressed file is refused if it unpacks to `_MAX_EXPANSION` times its size or more. Real
# messages compress about 5 times, and even a log of one repeated text only about 100 times.
_MAX_EXPANSION = 500
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_is_beside_the_data = re.compile(
    r"(?:^|/)(?:\.|__MACOSX|read_?me|licen[cs]e|citation)|readme$", re.I
)
_is_a_table = re.compile(
    r"(?:^|/)[^./]+$|\.(?:[ct]sv|txt|(?:nd)?jsonl?|xlsx?|ods|parquet|xml|log|gz)$", re.I
)
_ERRORS = (OSError, EOFError, zlib.error, LZMAError, BadZipFile, NotImplementedError)


class Source(io.RawIOBase):
    """A readable stream of the bytes of a file or of standard input.

    `head` holds the first bytes, for detecting the format. Reading still starts at the first byte.
    """

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        # `own_name` is the file's name in lower case without ".gz". Its extension helps to detect
        # the format.
        self.own_name = self.name.lower().removesuffix(".gz")
        self.before_waiting: Callable[[], None] = lambda: None
        self._open = ExitStack()
        with self.plain_errors():
            self._file: Any = self._open.enter_context(
                io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
            )
            status = os.fstat(self._file.fileno())
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
            self._seekable: IO[bytes] | None = None if self.size is None else self._file
            self.head = self._read_head()
            self._unread, self.position = memoryview(self.head), 0
            self._read: Callable[[int], bytes] = self._read_raw
            if self.head.startswith(_GZIP):
                self._read_from(gzip.GzipFile(fileobj=_Reader(self._read_raw)))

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

    def whole(self) -> IO[bytes]:
        """Return all of the bytes as a seekable file, for formats such as zip and Parquet."""
        with self.plain_errors():
            if not self._seekable:
                self._seekable = self._open.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(self, self._seekable)
            self._seekable.seek(0)
        return self._seekable

    def as_zip(self) -> ZipFile:
        file = self.whole()
        with self.plain_errors():
            archive = ZipFile(file)
        refuse_expansion(
            sum(one.file_size for one in archive.infolist()), os.fstat(file.fileno()).st_size
        )
        return archive

    def unzip(self, chosen: str | None) -> bool:
        """If the file is a zip archive, switch to reading the data file in it, and return True.

        `chosen` names the file to read if the archive has several. Return False for anything else,
        including xlsx and ods workbooks, which are zip archives too.
        """
        if not self.head.startswith(ZIP) or _WORKBOOK_PARTS & {
            *(archive := self.as_zip()).namelist()
        }:
            return False
        member = _table_in(archive, chosen)
        if member.flag_bits & 1:
            raise SmsFilterError("it is encrypted; unzip it first")
        self.own_name, self.size, self.position = member.filename.lower(), None, self.size or 0
        with self.plain_errors():
            self._read_from(archive.open(member))
            if self.head.startswith(_GZIP):
                self._read_from(gzip.GzipFile(fileobj=archive.open(member)))
        return True

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except _ERRORS as error:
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

    def _read_from(self, unpacked: Any) -> None:
        def checked(data: bytes) -> bytes:
            # To stop a decompression bomb, check gzip data as it is read, and refuse it if it
            # unpacks to far more than its packed size. A zip needs no check here, because it
            # declares its unpacked sizes, and those were checked when it was opened.
            if isinstance(unpacked, gzip.GzipFile):
                refuse_expansion(unpacked.tell(), self.position)
            return data

        self.head, self._seekable = checked(unpacked.read(_HEAD_BYTES)), None
        head = io.BytesIO(self.head)
        self._read = lambda size: head.read(size) or checked(unpacked.read1(size))


class _Reader(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self.read = read  # type: ignore[assignment, method-assign]


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Make a `SmsFilterError` that is raised in the `with` block say which file it is about.

    `name` is put before the error's message, unless the message already contains it.
    """
    try:
        yield
    except UnicodeError:
        raise SmsFilterError(
            f"{name} is not all in one encoding; name it with --encoding"
        ) from None
    except SmsFilterError as error:
        if type(error) is not SmsFilterError or name in str(error):
            raise
        raise SmsFilterError(f"{name}: {error}") from None


def refuse_expansion(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes >= max(_HEAD_BYTES, _MAX_EXPANSION * packed_bytes):
        raise SmsFilterError(
            f"it expands to over {_MAX_EXPANSION} times its size, which is the limit; "
            "if you trust it, unpack it first"
        )


def _table_in(archive: ZipFile, chosen: str | None) -> ZipInfo:
    files = [one for one in archive.infolist() if not one.is_dir()]
    data = [one for one in files if not _is_beside_the_data.search(one.filename)]
    named = [one for one in files if chosen in (one.filename, PurePath(one.filename).name)]
    found = named or [one for one in data if _is_a_table.search(one.filename)] or data
    if len(found) != 1:
        names = ", ".join(one.filename for one in found[:10])
        raise SmsFilterError(
            f"it holds {names}; choose one with --sheet"
            if found
            else "it is a zip with no table in it"
        )
    return found[0]

"""Detect when the embedded Redis's files have lost data, which Redis itself would not report.

Redis's append-only files only grow, until Redis rewrites them. So their sizes are recorded from
time to time in a file beside the server's folder, and a file that has shrunk has lost data.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, json

from smsfilter.config.errors import SmsFilterError

_MANIFEST = "appendonly.aof.manifest"


class Sizes(Struct):
    """Holds the sizes in bytes, at one moment, of the append-only files that Redis loads."""

    rewrites: int = 0
    files: dict[str, int] = {}
    at: float = 0


class DataFiles:
    """Records the sizes of the embedded Redis's append-only files, and detects if they shrink."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "appendonlydir"
        self._note = folder.with_name("redis-sizes.json")

    def sizes(self) -> Sizes:
        found = Sizes(at=time.time())
        with suppress(FileNotFoundError):
            for line in (self._folder / _MANIFEST).read_text(errors="replace").splitlines():
                match line.split():
                    case ["file", name, "seq", number, "type", "b" | "i" as kind, *_]:
                        found.files[name] = (self._folder / name).stat().st_size
                        found.rewrites = int(number) if kind == "b" else found.rewrites
        return found

    def refuse_if_shrunk(self) -> None:
        noted = self._noted()
        if lost := _bytes_lost(noted, self.sizes()):
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(noted.at))
            raise SmsFilterError(
                f"the embedded Redis has lost data: {self._folder} lacks {lost:,} of the "
                f"{sum(noted.files.values()):,} bytes that it had at {when}, so messages, verdicts "
                f"and lessons may be gone. Put the files back or, to go on with what is left, "
                f"delete {self._note}"
            )

    def note(self, *, even_if_shrunk: bool = False) -> None:
        """Record the current sizes of the append-only files, so that a later loss can be detected.

        If the files have shrunk since the last record, do nothing unless `even_if_shrunk` is True.
        """
        with suppress(OSError):
            noted, now = self._noted(), self.sizes()
            if now.files == noted.files or (_bytes_lost(noted, now) and not even_if_shrunk):
                return
            # Flush the append-only files to disk before recording their sizes. Otherwise a power
            # cut could leave the files shorter than the recorded sizes.
            for name in now.files:
                with (self._folder / name).open("rb") as file:
                    os.fsync(file.fileno())
            draft = self._note.with_suffix(f".{os.getpid()}")
            draft.write_bytes(json.encode(now))
            draft.replace(self._note)

    def _noted(self) -> Sizes:
        try:
            return json.decode(self._note.read_bytes(), type=Sizes)
        except (FileNotFoundError, DecodeError):
            return Sizes()


def _bytes_lost(before: Sizes, after: Sizes) -> int:
    if after.rewrites > before.rewrites:
        return 0
    return sum(max(0, size - after.files.get(name, 0)) for name, size in before.files.items())

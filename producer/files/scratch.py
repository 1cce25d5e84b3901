"""Temporary storage for facts about a whole file, in bounded memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from smsfilter.config.errors import SmsFilterError

_CACHE_KIB = 64 * 1024


def scratch_database(table: str) -> sqlite3.Connection:
    """Open a database with one table. Past 64 MB it spills into a nameless temporary file."""
    database = sqlite3.connect("")
    database.executescript(
        f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF; CREATE TABLE {table}"
    )
    return database


@contextmanager
def plain_scratch_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise SmsFilterError(f"cannot write a temporary file: {error}; set TMPDIR") from None


class Repeats:
    """Counts how often each fingerprint has come so far."""

    def __init__(self) -> None:
        self._database = scratch_database("seen (row INTEGER PRIMARY KEY, times INTEGER)")

    def count(self, row: int) -> int:
        """Count one occurrence of a fingerprint, and return its number of occurrences so far."""
        run = self._database.execute
        if run("INSERT OR IGNORE INTO seen VALUES (?, 1)", [row]).rowcount:
            return 1
        run("UPDATE seen SET times = times + 1 WHERE row = ?", [row])
        return int(run("SELECT times FROM seen WHERE row = ?", [row]).fetchone()[0])

    def close(self) -> None:
        self._database.close()

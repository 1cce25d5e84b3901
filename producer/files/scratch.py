"""Keep data about all of a file's rows in a temporary SQLite database, to bound memory use."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from smsfilter.config.errors import SmsFilterError

_CACHE_KIB = 64 * 1024


def scratch_database(table: str) -> sqlite3.Connection:
    """Open a temporary SQLite database with one table. `table` is the SQL after "CREATE TABLE".

    The database stays in memory up to 64 MB, and beyond that uses an anonymous temporary file.
    """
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
    """Counts how many times each row of a file has occurred so far, by the row's hash."""

    def __init__(self) -> None:
        self._database = scratch_database("seen (row INTEGER PRIMARY KEY, times INTEGER)")

    def count(self, row: int) -> int:
        """Count an occurrence of a row's hash, and return how often it has occurred so far."""
        run = self._database.execute
        if run("INSERT OR IGNORE INTO seen VALUES (?, 1)", [row]).rowcount:
            return 1
        run("UPDATE seen SET times = times + 1 WHERE row = ?", [row])
        return int(run("SELECT times FROM seen WHERE row = ?", [row]).fetchone()[0])

    def close(self) -> None:
        self._database.close()

"""Records for `evaluate`, which has no Redis to keep them in."""

import sqlite3
from collections.abc import Collection, Mapping

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.records import Record, decode_record, encode_json

_CACHE_KIB = 64 * 1024


class LocalRecords:
    """The newest records. Past 64 MB they spill into a nameless temporary file."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._database = sqlite3.connect("")
        self._database.executescript(
            f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF;"
            "CREATE TABLE records (id TEXT PRIMARY KEY, json BLOB)"
        )

    def read(self, ids: Collection[str]) -> dict[str, Record]:
        query = f"SELECT id, json FROM records WHERE id IN ({','.join('?' * len(ids))})"
        return {name: decode_record(json) for name, json in self._database.execute(query, [*ids])}

    def write(self, records: Mapping[str, Record]) -> None:
        try:
            self._database.executemany(
                "INSERT INTO records VALUES (?, ?) "
                "ON CONFLICT (id) DO UPDATE SET json = excluded.json",
                ((name, encode_json(record)) for name, record in records.items()),
            )
            self._database.execute(
                "DELETE FROM records WHERE rowid <= (SELECT max(rowid) FROM records) - ?",
                [self._limit],
            )
        except sqlite3.OperationalError as error:
            raise SmsFilterError(f"cannot write a temporary file: {error}; set TMPDIR") from None

    def close(self) -> None:
        self._database.close()

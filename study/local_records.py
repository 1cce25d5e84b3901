"""Keep message records in a temporary database for `smsfilter evaluate`, which has no Redis."""

from collections.abc import Collection, Mapping

from smsfilter.producer.files.scratch import plain_scratch_errors, scratch_database
from smsfilter.store.messages.records import Record, decode_record, encode_json


class LocalRecords:
    """A scratch database that keeps the newest `limit` message records."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._database = scratch_database("records (id TEXT PRIMARY KEY, json BLOB)")

    def read(self, ids: Collection[str]) -> dict[str, Record]:
        query = f"SELECT id, json FROM records WHERE id IN ({','.join('?' * len(ids))})"
        return {name: decode_record(json) for name, json in self._database.execute(query, [*ids])}

    def write(self, records: Mapping[str, Record]) -> None:
        with plain_scratch_errors():
            self._database.executemany(
                "INSERT INTO records VALUES (?, ?) "
                "ON CONFLICT (id) DO UPDATE SET json = excluded.json",
                ((name, encode_json(record)) for name, record in records.items()),
            )
            self._database.execute(
                "DELETE FROM records WHERE rowid <= (SELECT max(rowid) FROM records) - ?",
                [self._limit],
            )

    def close(self) -> None:
        self._database.close()

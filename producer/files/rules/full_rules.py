"""Read a file in which each row is a full rule, with an action, a kind and a value.

If any row or column cannot be understood, the whole file is refused.
"""

from collections.abc import Iterable, Iterator

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.rules.header import field_of
from smsfilter.producer.files.rules.listed import Listed
from smsfilter.producer.files.table import Row
from smsfilter.store.policy.rules import Rule

_COLUMNS = ["action", "kind", "value", "customer", "expires_in", "note"]
_FIELDS = {*_COLUMNS, *Rule.__struct_fields__}
# A rule file may have bookkeeping columns, such as "Created at", whose headings consist of words in
# `_RECORD_WORDS`. Those columns are ignored. Any other unknown column makes the import fail,
# because it may be a misspelt `customer` or `expires_in`. Ignoring such a column would make the
# rule apply to all customers, or never expire.
_RECORD_WORDS = {
    *("added", "created", "updated", "modified", "reported", "first", "last", "seen"),
    *("at", "by", "on", "date", "timestamp", "author", "reporter", "source"),
    *("id", "no", "row", "ticket", "reference", "description", "category", "tags", "notes"),
}


def ignored_columns(header: Row | None) -> tuple[str, ...]:
    return tuple(cell for cell in (header.cells if header else ()) if _is_record(field_of(cell)))


def read_full_rules(header: Row | None, rows: Iterable[Row], name: str) -> Iterator[Listed]:
    """Yield the rule in each row of a file, or raise `SmsFilterError` at a malformed row.

    If the file has no header, the columns are action, kind, value, customer, expires_in and note.
    """
    columns = [*map(field_of, header.cells)] if header else _COLUMNS
    if columns.count("value") > 1:
        raise SmsFilterError(f"{name} has several columns that could be the values; keep one")
    for row in rows:
        if "value" not in columns:
            raise SmsFilterError(f"{name} has no column named value; for a list, add --kind")
        cells = [cell.strip() for cell in row.cells]
        if not header and cells:
            cells = cells[0].split(None, 2) + cells[1:]
        problem = row.problem or ("it has too many cells" if any(cells[len(columns) :]) else None)
        if not (header or problem) and len(cells) < 3:
            problem = "it needs an action, a kind and a value; for a list of values, add --kind"
        if problem:
            raise SmsFilterError(f"{name}, line {row.line}: {problem}")
        given = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        for unknown in given.keys() - _FIELDS:
            if not _is_record(unknown):
                raise SmsFilterError(
                    f"{name} has a column {unknown or 'with no heading'}; take it out, or name it "
                    f"one of {', '.join(_COLUMNS)}"
                )
            del given[unknown]
        yield Listed(row.line, with_seconds(given, header))


def with_seconds(fields: dict[str, str], header: Row | None) -> dict[str, str]:
    """Add the unit "s" to an imported rule's `expires_in`, if JSON gave it as a plain number.

    For example, "60" becomes "60s". Fields from other formats are returned unchanged. Only a JSON
    file has a `header` with line number 0, which is how JSON is recognised here.
    """
    if header and not header.line and fields.get("expires_in", "").isdecimal():
        fields["expires_in"] += "s"
    return fields


def _is_record(column: str) -> bool:
    return column not in _FIELDS and {*column.split("_")} <= _RECORD_WORDS

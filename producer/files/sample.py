"""A table's headings and first rows, to be asked about column by column."""

from collections.abc import Sequence

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.header import NAMES, column, heading
from smsfilter.producer.files.options import column_option
from smsfilter.producer.files.rows import Row


class Sample:
    """A table's headings and first rows."""

    def __init__(self, names: list[str], rows: Sequence[Row]) -> None:
        self.names, self.rows = names, rows
        self.indexes = range(max([len(names), *(len(row.cells) for row in rows)]))
        self.headings = [heading(name) for name in names] + [""] * (len(self.indexes) - len(names))

    def values(self, index: int) -> list[str]:
        return column(self.rows, index)

    def is_filled(self, index: int) -> bool:
        return any(self.values(index))

    def chosen(self, given: str) -> int:
        """The column that an option names."""
        if heading(given) and heading(given) in self.headings:
            return self.headings.index(heading(given))
        if given.isdecimal() and int(given) - 1 in self.indexes:
            return int(given) - 1
        columns = self.describe(*self.indexes)
        raise SmsFilterError(f"it has no column {given!r}; its columns are {columns}")

    def named(self, role: str) -> int | None:
        """The column under one of a role's usual headings."""
        found = [index for index in self.indexes if self.headings[index] in NAMES[role]]
        found = [index for index in found if self.is_filled(index)] or found
        exact = [index for index in found if self.headings[index] == NAMES[role][0]]
        return self.only(exact or found, role)

    def only(self, candidates: list[int], role: str) -> int | None:
        if len(candidates) > 1:
            raise SmsFilterError(
                f"its {role} could be {self.describe(*candidates)}; "
                f"choose one with {column_option(role)}"
            )
        return candidates[0] if candidates else None

    def describe(self, *indexes: int) -> str:
        names = dict(enumerate(self.names))
        return ", ".join(names.get(index, "").strip() or f"column {index + 1}" for index in indexes)

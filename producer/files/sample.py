"""Inspect a table's headings and first rows, to work out what each column holds."""

from functools import cache

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.header import column, width_of
from smsfilter.producer.files.headings import NAMES, heading
from smsfilter.producer.files.labels import fold
from smsfilter.producer.files.options import column_option
from smsfilter.producer.files.table import Table


class Sample:
    """Holds a table's headings and first rows, and looks up columns and their values in them."""

    def __init__(self, table: Table) -> None:
        self.names, self.rows = names, rows = table.names, table.sample
        self.indexes = range(max(len(names), width_of(rows)))
        self.headings = [heading(name) for name in names] + [""] * (len(self.indexes) - len(names))
        self.values = cache(lambda index: column(rows, index))

    def filled(self, index: int) -> list[str]:
        return [value for value in self.values(index) if value]

    def words(self, index: int) -> set[str]:
        """Return a column's distinct non-empty values, normalised for comparison with labels.

        For example, "Not_Spam" becomes "not spam".
        """
        return {*map(fold, {*self.values(index)})} - {""}

    def chosen(self, given: str) -> int:
        """Return the index of the column that the user named in an option such as `--text-column`.

        `given` is a heading, or a column number that counts from 1.
        """
        if heading(given) and heading(given) in self.headings:
            return self.headings.index(heading(given))
        if given.isdecimal() and int(given) - 1 in self.indexes:
            return int(given) - 1
        columns = self.describe(*self.indexes)
        raise SmsFilterError(f"it has no column {given!r}; its columns are {columns}")

    def under(self, role: str) -> list[int]:
        """Return the indexes of the columns whose headings are known names for `role`.

        For example, the role "sender" matches the headings "sender" and "from". The preferred
        heading comes first. Empty columns are left out, unless all of the matching columns are
        empty.
        """
        names = NAMES[role]
        found = [index for index in self.indexes if self.headings[index] in names]
        found.sort(key=lambda index: names.index(self.headings[index]))
        return [index for index in found if self.filled(index)] or found

    def best(self, candidates: list[int], role: str) -> int | None:
        """Choose the column for a field such as the text: the first index in `candidates`.

        If another candidate has the same heading as the first, raise an error that asks the user to
        choose between them. Return None if there are no candidates.
        """
        return self.only(
            [i for i in candidates if self.headings[i] == self.headings[candidates[0]]], role
        )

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

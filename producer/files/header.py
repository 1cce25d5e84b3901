"""Find which row of a table is its header, if the table has a header."""

from collections.abc import Sequence

from smsfilter.producer.files.headings import HEADINGS, NAMES, heading
from smsfilter.producer.files.labels import FLAGS, WORDS, Labels, fold
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.table import Row, Table

_LABEL_NAMES = {*NAMES["label"], *NAMES["vague label"]}
_MAX_TITLE_ROWS = 30
_MAX_HEADING_LENGTH = 50
# In a row with at least `_WIDE` distinct cells, one known heading is enough to mark the header.
_WIDE = 8


def below_header(table: Table, options: ReadOptions, labels: Labels) -> Table:
    """Find the table's header row, take the column names from it, and return the table.

    The header and the rows above it are dropped from `table.sample`. A table with no header is
    returned unchanged.
    """
    index = _find_header(table.sample, options, labels)
    if index is not None:
        table.header_line, table.names, _ = table.sample[index]
        table.sample = table.sample[index + 1 :]
    return table


def width_of(rows: Sequence[Row]) -> int:
    """Return the number of columns in the rows, ignoring the widest 0.5% of rows as outliers."""
    widths = sorted(len(row.cells) for row in rows)
    return widths[-1 - len(widths) // 200] if widths else 0


def column(rows: Sequence[Row], index: int) -> list[str]:
    return [row.cells[index] if index < len(row.cells) else "" for row in rows]


def _find_header(rows: Sequence[Row], options: ReadOptions, labels: Labels) -> int | None:
    """Return the index of a table's header row, or None if the table has no header.

    The header need not be the first row, because a file may start with title rows.
    """
    if rows and _is_pandas_default(rows[0]):
        return 0
    given = options.columns.values()
    wanted = {*NAMES["text"], *(heading(name) for name in given if not name.isdigit())}
    above_labels = _above_labels(rows, labels)
    last = _MAX_TITLE_ROWS if above_labels is None else above_labels
    if above_labels is not None and "spam" in map(heading, rows[last + 1].cells):
        # The header is normally looked for only above the first row that has a label. But that
        # row's "spam" may be the label column's heading and not a label, so check that row too.
        last += 1

    found = [
        index for index in range(min(last + 1, len(rows))) if _is_header(rows[index], rows, wanted)
    ]
    if not found and options.label and rows and _headings(rows[0]) & {*NAMES["id"]}:
        # When `--label` gives one label for the whole file, the file may be just a list of message
        # ids. So a first row with a heading such as "id" is accepted as the header.
        return 0
    # Prefer a row with several headings, because a one-cell title such as "Messages" may be above
    # the real header.
    if found:
        return next((index for index in found if len(_headings(rows[index])) > 1), found[0])
    if above_labels is not None and above_labels >= 0:
        cells = [cell for cell in rows[above_labels].cells if cell.strip()]
        if len(cells) > 1 and not any(map(_is_prose, cells)):
            return above_labels
    return None


def _is_header(row: Row, rows: Sequence[Row], wanted: set[str]) -> bool:
    """Return whether a row is the table's header, judging by known headings such as "text".

    A word can be both a known heading and an ordinary value. For example, "SMS" does not count as a
    heading if most of the other rows also have "SMS" in that column.
    """
    names = _headings(row)
    telling = names & wanted or (names & _LABEL_NAMES and names & {*NAMES["id"]})
    # A header normally needs a heading for the text, a heading that the user named, or headings for
    # both id and label. But if the row has many distinct cells and no plain numbers, the heading of
    # any message field, such as "sender", is enough.
    if len(names) >= _WIDE and not any(name.isdecimal() for name in names):
        telling = telling or names & HEADINGS
    if not telling or any(len(cell) > _MAX_HEADING_LENGTH for cell in row.cells):
        return False
    others = [other for other in rows[:50] if other is not row]
    return any(
        2 * column(others, index).count(cell) <= len(others)
        for index, cell in enumerate(row.cells)
        if heading(cell) in telling
    )


def _headings(row: Row) -> set[str]:
    return {heading(cell) for cell in row.cells if cell.strip()}


def _is_prose(cell: str) -> bool:
    return len(cell.split()) > 2 or len(cell) > _MAX_HEADING_LENGTH or cell.endswith((".", "!"))


def _is_pandas_default(row: Row) -> bool:
    cells = row.cells[1:] if row.cells[0] == "" else row.cells
    return len(cells) > 1 and cells == [str(number) for number in range(len(cells))]


def label_columns(rows: Sequence[Row], labels: Labels, *, flags: bool) -> list[int]:
    """Return the indexes of the columns that hold mostly label words, such as "spam" and "ham".

    If `flags` is True, yes/no values such as 1, 0 and "true" count as label words too.
    """
    known = {*WORDS, *labels.chosen, *(FLAGS if flags else ())}
    found = []
    for index in range(width_of(rows)):
        values = [value for value in column(rows, index) if value.strip()]
        folded = [fold(value) if len(value) < _MAX_HEADING_LENGTH else "" for value in values]
        # "normal" usually means ham, but it is also a priority, as in "normal" and "high". So a
        # column whose only label word is "normal" counts as a label column only if the user has
        # listed that word in `--ham-labels` or `--spam-labels`.
        if 2 * sum(value in known for value in folded) >= len(folded) > 0 and (
            {*folded} & known != {"normal"} or "normal" in labels.chosen
        ):
            found.append(index)
    return found


def _above_labels(rows: Sequence[Row], labels: Labels) -> int | None:
    """Return the index of the row just above the first row that has a label.

    Return -1 if the very first row has a label, and None if no row with a label is found.
    """
    wide = [row for row in rows[:200] if len(row.cells) > 1]
    if 2 * len(wide) < len(rows[:200]):
        return None
    for flags in (False, True):
        for index in label_columns(wide, labels, flags=flags):
            values = column(rows[: _MAX_TITLE_ROWS + 1], index)
            # In a column of mostly yes/no values, such as 1 and 0, only those values count as
            # labels, because the word "spam" may be the column's heading.
            is_flag = 2 * sum(fold(value) in FLAGS for value in values) >= len(values)
            for position, value in enumerate(values):
                if fold(value) in FLAGS if is_flag else labels.meaning(value):
                    return position - 1
    return None

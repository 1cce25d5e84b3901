"""Find a table's header, or that it has none."""

import re
from collections.abc import Sequence

from smsfilter.producer.files.labels import FLAGS, WORDS, Labels, fold
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.rows import Row
from smsfilter.store.message import FIELDS

# The usual headings of a field, besides its own name.
_OTHER_NAMES = {
    "text": "message, sms, body, content, msg, messages, texts, sms text, message text, "
    "text message, message body, message content, sms message, sms body, sms content, teks, v2",
    "label": "labels, class, category, target, type, spam, is spam, y, v1, "
    "spam or ham, spam ham, ham spam, classification",
    "id": "message id, msg id, sms id",
    "sender": "from, originator, sender id",
    "recipient": "to",
}
# For each field, its headings. The first is the contract's own, and wins over the others.
NAMES = {
    name: [name.replace("_", " "), *filter(None, _OTHER_NAMES.get(name, "").split(", "))]
    for name in FIELDS
}
HEADINGS = {name for names in NAMES.values() for name in names}
_MAX_TITLE_ROWS = 30
_MAX_HEADING_LENGTH = 50


def heading(cell: str) -> str:
    """
    >>> heading(" MessageText"), heading("is_spam?")
    ('message text', 'is spam')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold()))


def column(rows: Sequence[Row], index: int) -> list[str]:
    return [row.cells[index] if index < len(row.cells) else "" for row in rows]


def find_header(rows: Sequence[Row], options: ReadOptions, labels: Labels) -> int | None:
    """The header's index among the rows. Whatever stands above it is a title."""
    if rows and _is_pandas_default(rows[0]):
        return 0
    given = options.columns.values()
    wanted = {*NAMES["text"], *(heading(name) for name in given if not name.isdigit())}
    above_labels = _above_labels(rows, labels)
    last = _MAX_TITLE_ROWS if above_labels is None else above_labels
    if above_labels is not None and "spam" in map(heading, rows[last + 1].cells):
        last += 1  # What looked like the first label may be a heading.

    found = [
        index for index in range(min(last + 1, len(rows))) if _is_header(rows[index], rows, wanted)
    ]
    if found:  # A title such as "Messages" may stand above the real thing.
        return next((index for index in found if len(_headings(rows[index])) > 1), found[0])
    if above_labels is not None and above_labels >= 0:
        cells = [cell for cell in rows[above_labels].cells if cell.strip()]
        if len(cells) > 1 and not any(map(_is_prose, cells)):
            return above_labels
    return None


def _is_header(row: Row, rows: Sequence[Row], wanted: set[str]) -> bool:
    """A heading does not fill its own column, as "SMS" may."""
    names = _headings(row)
    telling = names & wanted or (names & {*NAMES["label"]} and names & {*NAMES["id"]})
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
    """The columns that are mostly labels: words, or with `flags` also 1 and 0 and the like."""
    known = {*WORDS, *labels.chosen, *(FLAGS if flags else ())}
    found = []
    for index in range(max((len(row.cells) for row in rows), default=0)):
        values = [value for value in column(rows, index) if value.strip()]
        folded = [*map(fold, values)]
        # A column of priorities can be all "normal".
        if 2 * sum(value in known for value in folded) >= len(folded) > 0 and (
            {*folded} & known != {"normal"} or "normal" in labels.chosen
        ):
            found.append(index)
    return found


def _above_labels(rows: Sequence[Row], labels: Labels) -> int | None:
    """The index of the row just above the first labelled one: -1 if that is the first row."""
    wide = [row for row in rows[:200] if len(row.cells) > 1]
    if 2 * len(wide) < len(rows[:200]):
        return None
    for flags in (False, True):
        for index in label_columns(wide, labels, flags=flags):
            values = column(rows[: _MAX_TITLE_ROWS + 1], index)
            # A column of 1 and 0 may itself be headed "spam".
            is_flag = 2 * sum(fold(value) in FLAGS for value in values) >= len(values)
            for position, value in enumerate(values):
                if fold(value) in FLAGS if is_flag else labels.meaning(value):
                    return position - 1
    return None

"""Decide which column is the text, the label, the id and the sender. Never on a mere guess."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.header import NAMES, column, heading, label_columns
from smsfilter.producer.files.labels import FLAGS, Labels, fold
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.rows import Row

# Our own results, when a file that `produce --out` wrote is read again, and other models' ones.
_NOT_LABELS = {"verdict", "prediction", "predicted", "predicted label"}
_VAGUE = {"type", "category", "class", "classification"}
_CLEARLY_LONGER = 2


@dataclass(frozen=True)
class Columns:
    names: list[str]  # Empty where the file gives none.
    text: int | None
    label: int | None
    id: int | None
    sender: int | None
    audit: int | None
    spills: bool  # Cells after the text are more of the text.

    def describe(self, index: int | None) -> str | None:
        return None if index is None else _describe(self.names, index)


def find_columns(
    names: list[str],
    rows: Sequence[Row],
    options: ReadOptions,
    labels: Labels,
    ids_are_chosen: bool,
) -> Columns:
    finder = _Finder(names, rows, labels)
    label = finder.chosen(options.label_column)
    label = finder.label() if label is None else label
    message_id, sender = (
        finder.chosen(given) if given else finder.named(role)
        for role, given in (("id", options.id_column), ("sender", options.sender_column))
    )
    audit = finder.named("audit")
    text, taken = finder.chosen(options.text_column), {label, message_id, sender, audit}
    may_be_count = message_id is not None and not (options.id_column or ids_are_chosen)
    is_count = may_be_count and _merely_number_rows(column(rows, message_id or 0))
    if text is None:
        is_surely_text = is_count and finder.has_words_outside(taken)
        text = finder.text(taken, message_id is not None and not is_surely_text, label)
    if is_count and text is not None:
        message_id = None
    if label is not None and not options.no_labels:
        labels.refuse_unclear(column(rows, label), f"its label column ({_describe(names, label)})")
        if not options.label_column:
            finder.refuse_vague_flags(label)
    spills = text is not None and finder.spills_after(text, {label, message_id, sender})
    return Columns(names, text, label, message_id, sender, audit, spills)


class _Finder:
    def __init__(self, names: list[str], rows: Sequence[Row], labels: Labels) -> None:
        self._names, self._rows, self._labels = names, rows, labels
        self._headings = [heading(name) for name in names]
        self._width = max([len(names), *(len(row.cells) for row in rows)])

    def chosen(self, given: str | None) -> int | None:
        if given is None:
            return None
        if heading(given) in self._headings:
            return self._headings.index(heading(given))
        if given.isdigit() and 1 <= int(given) <= self._width:
            return int(given) - 1
        raise SmsFilterError(
            f"it has no column {given!r}; its columns are {self._list(range(self._width))}"
        )

    def named(self, role: str) -> int | None:
        found = [index for index, name in enumerate(self._headings) if name in NAMES[role]]
        found = [index for index in found if self._is_filled(index)] or found
        exact = [index for index in found if self._headings[index] == role]
        return self._only(exact or found, role)

    def label(self) -> int | None:
        """A column of labels under a label's heading comes first, and one under another second."""
        headings = self._headings + [""] * self._width
        worded = label_columns(self._rows, self._labels, flags=not self._names)
        named = [
            i
            for i in label_columns(self._rows, self._labels, flags=True)
            if headings[i] in NAMES["label"]
        ]
        other = [i for i in worded if headings[i] not in {*_NOT_LABELS, *NAMES["text"]}]
        is_sure = any(headings[index] not in _VAGUE for index in named)
        candidates = (
            [i for i in named if headings[i] not in _VAGUE]
            if is_sure
            else [i for i in named if i in worded] or other
        )
        # Columns that say the same in other words leave nothing to choose.
        distinct = {
            tuple(map(self._labels.meaning, column(self._rows, index))): index
            for index in reversed(candidates)
        }
        return self._only(sorted(distinct.values()), "label") if distinct else self.named("label")

    def refuse_vague_flags(self, label: int) -> None:
        """In a phone's export, a "type" of 1 means received."""
        values = {fold(value) for value in column(self._rows, label)} - {""}
        name = self._headings[label] if label < len(self._headings) else ""
        is_vague = name == "type" or (name in _VAGUE and len(values) == 1)
        if is_vague and values and values <= FLAGS.keys() and not self._labels.chosen:
            raise SmsFilterError(
                f"is its column {self._list([label])} a label, with 1 for spam? If so add "
                f"--label-column {label + 1}; if not, add --no-labels"
            )

    def text(self, taken: set[int | None], has_ids: bool, label: int | None) -> int | None:
        named = self.named("text")
        if named is not None and self._is_filled(named):
            return named
        lengths = {
            index: sum(sum(map(str.isalpha, cell)) for cell in column(self._rows, index))
            for index in range(self._width)
            if index not in taken and self._is_filled(index)
        }
        longest = max(lengths.values(), default=0)
        likely = [index for index, length in lengths.items() if _CLEARLY_LONGER * length >= longest]
        if has_ids and label is not None:  # Late labels, unless something else looks like a text.
            if not any(self._has_words(index) for index in likely):
                return named
            raise SmsFilterError(
                f"is {self._list(likely)} the messages' text? If so add --text-column; "
                "if the file is late labels, take that column out"
            )
        if not likely and named is None and self._rows:
            raise SmsFilterError("it has no column of texts")
        text = self._only(likely, "text") if likely else named
        if likely and label is not None and self._holds_ids(likely[0], label):
            raise SmsFilterError(
                f"is {self._list(likely)} ids or texts? Say so with --id-column or --text-column"
            )
        return text

    def has_words_outside(self, taken: set[int | None]) -> bool:
        return any(self._has_words(index) for index in range(self._width) if index not in taken)

    def spills_after(self, text: int, taken: set[int | None]) -> bool:
        if any(index is not None and index > text for index in taken):
            return False
        if self._names:
            return not any(
                name.strip() and not heading(name).startswith("unnamed")
                for name in self._names[text + 1 :]
            )
        # With no header, a column that every row fills is a column of its own.
        return not all(column(self._rows, text + 1)) or len(self._rows) < 2

    def _only(self, candidates: list[int], role: str) -> int | None:
        if len(candidates) > 1:
            raise SmsFilterError(
                f"its {role} could be {self._list(candidates)}; choose one with --{role}-column"
            )
        return candidates[0] if candidates else None

    def _is_filled(self, index: int) -> bool:
        return any(column(self._rows, index))

    def _has_words(self, index: int) -> bool:
        cells = column(self._rows, index)
        return any(not cell.isascii() or re.search(r"[A-Za-z] +[A-Za-z]", cell) for cell in cells)

    def _holds_ids(self, index: int, label: int) -> bool:
        cells = column(self._rows, index)
        is_coded = all(re.fullmatch(r"[!-~]*\d[!-~]*", cell) for cell in cells)
        return is_coded and (bool(self._names) or index < label)

    def _list(self, indexes: Sequence[int]) -> str:
        return ", ".join(_describe(self._names, index) for index in indexes)


def _describe(names: list[str], index: int) -> str:
    return (
        names[index].strip()
        if index < len(names) and names[index].strip()
        else f"column {index + 1}"
    )


def _merely_number_rows(ids: list[str]) -> bool:
    """Such ids start again in every file. The rows may have been shuffled or thinned out."""
    if not ids or not all(value.strip().isdecimal() and len(value) < 8 for value in ids):
        return False
    numbers = [int(value) for value in ids]
    return min(numbers) <= max(10, max(numbers) / 10)

"""Decide which column holds each of a message's fields. Never on a mere guess."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.label_column import find_label_column, refuse_vague_flags
from smsfilter.producer.files.labels import Labels
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.sample import Sample
from smsfilter.store.message import FIELDS

_CLEARLY_LONGER = 2


@dataclass(frozen=True)
class Columns:
    """Where a table has a message's fields."""

    by_field: dict[str, int | None]  # In the order of `FIELDS`.
    spills: bool  # Cells after the text are more of the text.
    has_row_numbers: bool  # A column is headed "id", and is not used as one.

    @property
    def text(self) -> int | None:
        return self.by_field["text"]


def find_columns(
    sample: Sample, options: ReadOptions, labels: Labels, ids_are_chosen: bool
) -> Columns:
    found: dict[str, int | None] = {
        name: sample.chosen(given) for name, given in options.columns.items()
    }
    if "label" not in found:
        found["label"] = find_label_column(sample, labels)
    by_field = {name: found[name] if name in found else sample.named(name) for name in FIELDS}
    text, label, message_id = by_field["text"], by_field["label"], by_field["id"]
    taken = [index for name, index in by_field.items() if name != "text"]
    others = [index for index in sample.indexes if index not in taken]
    is_count = (
        message_id is not None
        and not ("id" in options.columns or ids_are_chosen)
        and _merely_number_rows(sample.values(message_id))
    )

    if "text" not in options.columns and (text is None or not sample.is_filled(text)):
        is_surely_messages = is_count and any(_has_words(sample, index) for index in others)
        may_be_late_labels = None not in (message_id, label) and not is_surely_messages
        longest = _longest(sample, others)
        if may_be_late_labels:
            _refuse_texts_beside_late_labels(sample, longest)
        elif longest:
            text = _unnamed_text(sample, longest, label)
        elif text is None and sample.rows:
            raise SmsFilterError("it has no column of texts")

    if label is not None and not options.no_labels:
        labels.refuse_unclear(sample.values(label), f"its label column ({sample.describe(label)})")
        if not ("label" in options.columns or labels.chosen):
            refuse_vague_flags(sample, label)
    has_row_numbers = is_count and text is not None
    by_field |= {"text": text, "id": None if has_row_numbers else message_id}
    spills = text is not None and _spills_after(sample, text, by_field.values())
    return Columns(by_field, spills, has_row_numbers)


def _longest(sample: Sample, indexes: list[int]) -> list[int]:
    """The column with the most letters, and any that come close."""
    lengths = {
        index: sum(map(str.isalpha, "".join(sample.values(index))))
        for index in indexes
        if sample.is_filled(index)
    }
    return [i for i, length in lengths.items() if _CLEARLY_LONGER * length >= max(lengths.values())]


def _unnamed_text(sample: Sample, longest: list[int], label: int | None) -> int | None:
    text = sample.only(longest, "text")
    is_coded = all(re.fullmatch(r"[!-~]*\d[!-~]*", cell) for cell in sample.values(longest[0]))
    if is_coded and label is not None and (sample.names or longest[0] < label):
        raise SmsFilterError(
            f"is {sample.describe(*longest)} ids or texts? Say so with --id-column or --text-column"
        )
    return text


def _refuse_texts_beside_late_labels(sample: Sample, longest: list[int]) -> None:
    if any(_has_words(sample, index) for index in longest):
        raise SmsFilterError(
            f"is {sample.describe(*longest)} the messages' text? If so add --text-column; "
            "if the file is late labels, take that column out"
        )


def _has_words(sample: Sample, index: int) -> bool:
    cells = sample.values(index)
    return any(not cell.isascii() or re.search(r"[A-Za-z] +[A-Za-z]", cell) for cell in cells)


def _spills_after(sample: Sample, text: int, taken: Iterable[int | None]) -> bool:
    if any(index is not None and index > text for index in taken):
        return False
    if sample.names:  # pandas calls a column with no heading "Unnamed: 2".
        return all(
            name.startswith("Unnamed") or not name.strip() for name in sample.names[text + 1 :]
        )
    # With no header, a column that every row fills is a column of its own.
    return not all(sample.values(text + 1)) or len(sample.rows) < 2


def _merely_number_rows(ids: list[str]) -> bool:
    """Such ids start again in every file. The rows may have been shuffled or thinned out."""
    if not ids or not all(value.strip().isdecimal() and len(value) < 8 for value in ids):
        return False
    numbers = [int(value) for value in ids]
    return min(numbers) <= max(10, max(numbers) / 10)

"""Decide which column of a table holds each field of a message, such as the text or the sender.

If the choice is unclear, the user is asked to name the column.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.headings import INCOMING, NAMES, OUTGOING, SERVICES
from smsfilter.producer.files.label_column import find_label_column
from smsfilter.producer.files.labels import Labels
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.sample import Sample
from smsfilter.producer.files.times import ReadTime, UnclearTimeError, time_reader
from smsfilter.store.messages.message import FIELDS

_CLEARLY_LONGER = 2
_is_hexadecimal = re.compile(r"(?:0x|\\x)?(?:[0-9A-Fa-f]{2} ?)+").fullmatch
_has_a_date = re.compile(r"\d[./:-]\d\d?[./:-]\d|^\d{10,13}$").search
_is_a_time = re.compile(r" ?\d+[./:-]\d+[./:-]\d[\d :.TZ+-]*").fullmatch
_is_a_clock = re.compile(r"\d\d?:\d\d[\d:.]*(?: ?[AP]M)?", re.IGNORECASE).fullmatch
_is_cut_to_15_digits = re.compile(r"\d{15}0+").fullmatch
is_rounded = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE).fullmatch


@dataclass
class Columns:
    """Records which column of a table holds each field of a message."""

    # `by_field` maps each message field to its column's index, or to None if the table has no such
    # column. The keys are in the order of `FIELDS`.
    by_field: dict[str, int | None]
    # `spills` is True if unquoted separators, such as commas, may have split a message's text
    # across the cells after the text column.
    spills: bool = False
    read_time: ReadTime | None = None
    # `time_of_day` is the index of the column with the time of day. It is set only if the `sent_at`
    # column holds dates without times.
    time_of_day: int | None = None
    # `party_and_direction` is set for a file that was exported from a phone. It holds the indexes
    # of two columns. The first column has the other person's phone number, and the second says
    # whether the message was received or sent.
    party_and_direction: tuple[int, int] | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def text(self) -> int | None:
        return self.by_field["text"]


def find_columns(
    sample: Sample, options: ReadOptions, labels: Labels, ids_are_chosen: bool
) -> Columns:
    columns = Columns(dict.fromkeys(FIELDS))
    found = columns.by_field
    found |= {name: sample.chosen(given) for name, given in options.columns.items()}
    found["label"] = find_label_column(sample, options, labels)
    for name in (
        name for name in FIELDS if name not in ("text", "label", "sent_at", *options.columns)
    ):
        found[name] = sample.best([i for i in sample.under(name) if i not in found.values()], name)
    _find_time(sample, columns)
    is_count = (
        found["id"] is not None
        and not ("id" in options.columns or ids_are_chosen)
        and _merely_number_rows(sample.values(found["id"]))
    )
    if "text" not in options.columns:
        found["text"] = _find_text(sample, found, is_count, bool(options.label))
    if is_count and columns.text is not None:
        found["id"] = None
        columns.notices.append(
            "Its ids look like row numbers, and are not used. To use them: --id-column"
        )
    _refuse_rounded_numbers(sample, columns)
    columns.spills = columns.text is not None and _spills_after(
        sample, columns.text, found.values(), labels
    )
    columns.party_and_direction = _find_other_party(sample, found)
    _note_unused_party(sample, columns)
    return columns


def rounded_ids_error() -> SmsFilterError:
    return SmsFilterError(
        "a spreadsheet has rounded its ids, as in 1.23457E+17, so different messages share one; "
        "export it again with the id column as text, or take that column out"
    )


def _refuse_rounded_numbers(sample: Sample, columns: Columns) -> None:
    ids = [] if columns.by_field["id"] is None else sample.filled(columns.by_field["id"])
    if len(ids) > len({*ids}) and all(map(_is_cut_to_15_digits, ids)):
        raise rounded_ids_error()
    for name in ("id", "sender", "recipient"):
        index = columns.by_field[name]
        if index is not None and any(map(is_rounded, sample.values(index))):
            if name == "id":
                raise rounded_ids_error()
            columns.notices.append(
                f"A spreadsheet has rounded numbers in {sample.describe(index)}. They are left out."
            )


def _find_time(sample: Sample, columns: Columns) -> None:
    chosen, columns.by_field["sent_at"] = columns.by_field["sent_at"], None
    for index in sample.under("sent_at") if chosen is None else [chosen]:
        try:
            columns.read_time = time_reader(sample.values(index))
        except UnclearTimeError:
            columns.notices.append(
                f"The times in {sample.describe(index)} are left out: it is unclear which is the "
                "day and which the month. Write them as 2030-01-31 to have them used."
            )
            return
        if columns.read_time:
            columns.by_field["sent_at"] = index
            if not any(":" in cell for cell in sample.filled(index)):
                clocks = (i for i in sample.under("time of day") if sample.filled(i))
                columns.time_of_day = next(
                    (i for i in clocks if all(map(_is_a_clock, sample.filled(i)))), None
                )
            return
    if chosen is not None:
        raise SmsFilterError(f"{sample.describe(chosen)} has no times, such as 2030-01-31 09:00")
    columns.notices += [
        f"The times in {sample.describe(index)} are left out: their form or zone is unclear."
        for index in sample.under("sent_at")[:1]
        if any(map(_has_a_date, sample.filled(index)))
    ]


def _find_other_party(sample: Sample, found: dict[str, int | None]) -> tuple[int, int] | None:
    if any(
        index is not None and sample.filled(index)
        for index in (found["sender"], found["recipient"])
    ):
        return None
    ways = [i for i in sample.under("direction") if sample.words(i) <= INCOMING | OUTGOING]
    return next(zip(sample.under("other party"), ways, strict=False), None)


def _note_unused_party(sample: Sample, columns: Columns) -> None:
    """Add a notice for the user if a column of phone numbers, such as `address`, is ignored.

    The column is ignored when nothing in the file says whether it holds senders or recipients.
    """
    found = columns.by_field
    parties = [index for index in (found["sender"], found["recipient"]) if index is not None]
    if columns.party_and_direction or any(map(sample.filled, parties)):
        return
    columns.notices += [
        f"Its column {sample.describe(index)} is left out, since nothing says whether it has "
        "senders or recipients. To use it, add --sender-column or --recipient-column."
        for index in sample.under("other party")[:1]
        if sample.filled(index) and index not in found.values()
    ]


def _find_text(
    sample: Sample, found: dict[str, int | None], is_count: bool, has_label: bool
) -> int | None:
    """Return the index of the text column, or None if the file has only ids and late labels."""
    free = [index for index in sample.indexes if index not in found.values()]
    others = [index for index in free if not _is_no_text(sample, index)]
    named = [index for index in sample.under("text") if index in free]
    plain = [index for index in named if index in others]
    if plain and sample.filled(plain[0]):
        is_own_name = sample.headings[plain[0]] in NAMES["text"][:2]
        return sample.best(plain, "text") if is_own_name else sample.only(plain, "text")
    has_words = any(_has_words(sample, index) for index in others)
    if named and sample.filled(named[0]) and not has_words:
        return sample.best(named, "text")

    longest = _longest(sample, others or free)
    has_label |= found["label"] is not None
    if found["id"] is not None and has_label and not (is_count and has_words):
        _refuse_texts_beside_late_labels(sample, longest)
    elif longest:
        return _unnamed_text(sample, longest, found["label"])
    elif not named and sample.rows:
        raise SmsFilterError("it has no column of texts")
    return named[0] if named else None


def _is_no_text(sample: Sample, index: int) -> bool:
    """Return whether a column holds only service names, such as "SMS", or only hexadecimal data.

    Such a column is unlikely to be the messages' text.
    """
    cells = sample.filled(index)
    return bool(cells) and (
        all(cell.casefold() in SERVICES for cell in cells) or all(map(_is_hexadecimal, cells))
    )


def _longest(sample: Sample, indexes: list[int]) -> list[int]:
    """Return the indexes of the columns that are long enough to be the messages' text.

    These are the column with the most letters, and any column with at least half as many letters.
    """
    lengths = {
        index: sum(map(str.isalpha, "".join(sample.values(index))))
        for index in indexes
        if sample.filled(index)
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


def _spills_after(sample: Sample, text: int, taken: Iterable[int | None], labels: Labels) -> bool:
    """Return whether the cells after the text column look like pieces of the text.

    That happens when a text with commas is not quoted. The later columns must have no headings, and
    must not hold data of their own, such as dates or labels.
    """
    # A heading such as "Unnamed: 2" counts as no heading, because pandas writes it for a column
    # that has none.
    later = sample.names[text + 1 :]
    if any(name.strip() and not name.startswith("Unnamed") for name in later):
        return False
    if any(index is not None and index > text for index in taken):
        return False
    for index in sample.indexes[text + 1 :]:
        cells = [cell for cell in sample.filled(index) if not cell.startswith(" ")]
        values = [c for c in sample.filled(index) if _is_a_time(c)] or [
            cell for cell in cells if _has_a_date(cell) or labels.meaning(cell)
        ]
        is_always_filled = len(cells) >= max(2, 0.9 * len(sample.rows))
        if is_always_filled or 2 * len(values) > len(sample.filled(index)) > 1:
            return False
    return True


def _merely_number_rows(ids: list[str]) -> bool:
    """Return whether a file's ids look like mere row numbers, which other files would repeat.

    Row numbers are whole numbers of up to seven digits that start low: the smallest is at most 10,
    or at most a tenth of the largest. So 3, 1, 250 look like row numbers, but 5001, 5002, 5003 do
    not. Gaps and any order are allowed, because rows may have been removed or shuffled.
    """
    if not ids or not all(value.strip().isdecimal() and len(value) < 8 for value in ids):
        return False
    numbers = [int(value) for value in ids]
    return min(numbers) <= max(10, max(numbers) / 10)

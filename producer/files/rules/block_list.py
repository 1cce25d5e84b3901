"""Read a block list: a file of values of one kind, such as domains, that each become a rule.

A line that cannot become a rule is reported, and the other lines are still read.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.headings import NAMES, heading
from smsfilter.producer.files.rules import shapes
from smsfilter.producer.files.rules.domains import domain_rules
from smsfilter.producer.files.rules.full_rules import with_seconds
from smsfilter.producer.files.rules.header import field_of, value_columns
from smsfilter.producer.files.rules.listed import Listed, RuleFile
from smsfilter.producer.files.table import Row
from smsfilter.store.messages.message import MAX_NAME_BYTES

_FIELDS = ("action", "kind", "customer", "expires_in", "expires_at", "note")
_OTHER_NOTES = ("notes", "comments", "description")
# Some block lists include harmless entries, and mark them in a column, such as a "status" of
# "safe". Those rows are skipped. `_VERDICTS` has the headings of such columns, and `_HARMLESS` has
# the words that mark a row as harmless.
_VERDICTS = {"type", "label", "class", "category", "status", "verdict"}
_HARMLESS = {"benign", "legitimate", "legit", "good", "safe", "clean", "ham", "allow"}
_letter = re.compile(r"[^\W\d_]")
_number_and_note = re.compile(r"""([+(="']*\d[\d ().*"-]{3,}?)\s*[,;#|\t](?!\d+E\+)[\s,;]*(.*)""")


class _Layout(NamedTuple):
    """The indexes of a block list's columns, by what each column holds.

    `value` is the column of values to block. `fields` maps other fields of a rule, such as "note",
    to their columns. `verdicts` lists the columns that may mark a row as harmless.
    """

    # `value` is the index of the column of values to block. It is None if each whole line is one
    # value, as in a list of phrases.
    value: int | None
    fields: dict[str, int]
    verdicts: list[int]


def kind_of_list(header: Row | None, sample: list[Row], name: str) -> str | None:
    """Guess which kind of value a block list holds, and return "domain" or "sender".

    Return None if the file does not look like a block list. Raise `SmsFilterError` if the file
    lists phone numbers and the user must choose the kind with `--kind`.
    """
    if not header and shapes.is_filter_list(sample):
        return "domain"
    found = shapes.column_shapes([_without_note(row) for row in sample])
    if header:
        named = {at for kind in ("domain", "sender") for at in value_columns(header.cells, kind)}
        found = {at: shape for at, shape in found.items() if at in named}
        if (
            not {*found.values()} - {"number"}
            and any(heading(cell).removesuffix("s") in NAMES["sender"] for cell in header.cells)
            and not any(heading(cell) in NAMES["text"] for cell in header.cells)
        ):
            return "sender"
    if "number" not in found.values():
        return "domain" if found else None
    if len({*found.values()}) > 1:
        raise SmsFilterError(
            f"{name} has both domains and numbers; choose with --kind domain, sender or number"
        )
    raise SmsFilterError(
        f"{name} lists phone numbers; add --kind sender for the messages that they send, or "
        "--kind number for the messages that have them in their text"
    )


def read_list(
    header: Row | None, sample: list[Row], rows: Iterable[Row], kind: str, name: str
) -> RuleFile:
    """Return a `RuleFile` with the rules that a block list's values stand for.

    `rows` are all of the rows below the header. `sample` is a copy of the first few rows, and is
    used to work out which column holds what.
    """
    if header:
        layout = _by_header(header, sample, kind, name)
    elif kind != "phrase" and shapes.is_filter_list(sample):
        if kind != "domain":
            raise SmsFilterError(f"{name} lists domains; leave out --kind {kind}")
        layout = _Layout(None, {}, [])
    else:
        layout = _by_shape(sample, kind, name)
    unknown_header = None if header else _unknown_header(sample, layout)
    values = _values(rows, layout, kind, header, unknown_header)
    if kind == "domain":
        lines = (row.cells[0].strip() for row in sample if row.cells)
        values = domain_rules(values, is_adblock=shapes.is_adblock_list(lines))
    used = {layout.value, *layout.fields.values(), *layout.verdicts}
    names = enumerate(header.cells if header else ())
    ignored = (cell.strip("# ") for at, cell in names if at not in used and cell.strip("# "))
    return RuleFile(map(_with_short_note, values), True, tuple(ignored))


def _by_header(header: Row, sample: list[Row], kind: str, name: str) -> _Layout:
    columns = value_columns(header.cells, kind)
    if len(columns) > 1:
        columns = [at for at in _columns_like(sample, kind) if at in columns] or columns
    if len(columns) > 1:
        raise SmsFilterError(f"{name} has several columns that could be the values; keep one")
    names = ["note" if one in _OTHER_NOTES else one for one in map(field_of, header.cells)]
    fields = {field: names.index(field) for field in _FIELDS if field in names}
    # In published block lists, a column headed "type" usually gives the type of scam. So that
    # column is read as the rule's kind only if all of its values are kinds, such as "domain".
    at = fields.get("kind")
    if at is not None and heading(header.cells[at]) == "type":
        types = {_cell(row, at).lower() for row in sample} - {""}
        if not types or not types <= {*shapes.ALL_KINDS}:
            del fields["kind"]
    verdicts = [at for at, cell in enumerate(header.cells) if heading(cell) in _VERDICTS]
    for at in verdicts:
        is_a_label = heading(header.cells[at]) in ("label", "class")
        if is_a_label and sample and {_cell(row, at) for row in sample} <= {"0", "1"}:
            raise SmsFilterError(
                f"{name} labels its rows 0 or 1, and either could mean harmless; keep only the "
                f"rows to block, and take out the column {header.cells[at]}"
            )
    return _Layout(columns[0], fields, verdicts)


def _by_shape(sample: list[Row], kind: str, name: str) -> _Layout:
    """Work out which columns hold the values and the notes in a list that has no header.

    The value column is the one whose cells look like domains or phone numbers. The column next to
    it is taken as the rules' notes.
    """
    if kind == "phrase":
        return _Layout(None, {}, [])
    columns = _columns_like(sample, kind) or [0]
    if len(columns) > 1:
        raise SmsFilterError(
            f"{name} has several columns that could be the values; keep one, or head it `value`"
        )
    [at] = columns
    is_last = at > 0 and not any(_cell(row, at + 1) for row in sample)
    has_words_before = is_last and any(_letter.search(_cell(row, at - 1)) for row in sample)
    note = at - 1 if has_words_before else at + 1
    return _Layout(at, {"note": note}, [note] if kind == "domain" else [])


def _columns_like(sample: list[Row], kind: str) -> list[int]:
    found = shapes.column_shapes(sample)
    for wanted in ("domain", "address") if kind == "domain" else ("number",):
        if columns := [at for at, shape in found.items() if shape == wanted]:
            return columns
    return []


def _unknown_header(sample: list[Row], layout: _Layout) -> Row | None:
    """Return the first row if it seems to be a header with unrecognised headings, or else None.

    The first row counts as a header if its cell in the value column has no digits, while the other
    rows all have phone numbers there. Without this check, the heading would be imported as a
    sender's name to block.
    """
    if layout.value is None or len(sample) < 2 or len(sample[0].cells) < 2:
        return None
    first, *rest = (_cell(row, layout.value) for row in sample)
    is_odd = not any(map(str.isdigit, first)) and {*map(shapes.shape_of, rest)} == {"number"}
    return sample[0] if is_odd else None


def _values(
    rows: Iterable[Row], layout: _Layout, kind: str, header: Row | None, unknown_header: Row | None
) -> Iterator[Listed]:
    for row in rows:
        if not header and kind not in ("domain", "phrase"):
            row = _without_note(row)
        fields = {field: cell for field, at in layout.fields.items() if (cell := _cell(row, at))}
        if not header and layout.value == 0 and any(row.cells[2:]):
            # In a row of the form "value,note", a note with commas in it has been split into
            # several cells. Join them into one note again.
            fields["note"] = ",".join(row.cells[1:]).replace("\\,", ",").strip(", ")
        if layout.value is None:
            value = ",".join(filter(None, map(str.strip, row.cells)))
        else:
            value = _cell(row, layout.value)
        value = value if kind == "phrase" else shapes.unwrapped(value)
        problem = row.problem
        if row is unknown_header:
            problem = "it looks like a header"
        elif kind == "phrase" and any(row.cells[len(header.cells) if header else 1 :]):
            # Extra cells may be the rest of a phrase that was split at a comma. The row is skipped,
            # because a rule on only the start of the phrase would block too much.
            problem = "it has too many cells"
        elif kind not in ("domain", "phrase") and shapes.DATE.fullmatch(value):
            problem = "that is a date"
        elif layout.verdicts and any(_cell(row, at).lower() in _HARMLESS for at in layout.verdicts):
            problem = "the list calls it harmless"
        fields = {"kind": kind, "value": value} | with_seconds(fields, header)
        yield Listed(row.line, {}, problem) if problem else Listed(row.line, fields)


def _without_note(row: Row) -> Row:
    """Split a one-cell row such as "0800123456, loan scam" into a phone number and a note.

    Such rows occur when only a few lines of a file have notes, because the file is then not split
    into columns. Any other row is returned unchanged.
    """
    found = _number_and_note.fullmatch(row.cells[0].strip()) if len(row.cells) == 1 else None
    return Row(row.line, [*found.groups()]) if found else row


def _with_short_note(listed: Listed) -> Listed:
    """Cut a rule's note to the length limit, and replace what is not valid Unicode with "?".

    Otherwise the import would refuse a good rule because of its note.
    """
    if note := listed.fields.get("note"):
        kept = note.encode(errors="replace")[:MAX_NAME_BYTES]
        listed.fields["note"] = kept.decode(errors="ignore")
    return listed


def _cell(row: Row, at: int) -> str:
    return row.cells[at].strip() if at < len(row.cells) else ""

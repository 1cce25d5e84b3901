"""Read a user's file of messages, in any supported format, as entries for the input stream."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple, Self

from smsfilter.producer.files.columns import find_columns, is_rounded, rounded_ids_error
from smsfilter.producer.files.formats import open_table
from smsfilter.producer.files.headings import INCOMING
from smsfilter.producer.files.labels import FLAGS, Labels, fold
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.sample import Sample
from smsfilter.producer.files.scratch import Repeats
from smsfilter.producer.files.source import Source, naming
from smsfilter.producer.files.table import REST_UNREAD, Row
from smsfilter.producer.files.writer import (
    EXPORT_COLUMNS,
    RESULT_COLUMNS,
    from_export_cell,
    from_text_cell,
)
from smsfilter.store.messages.entries import BadEntryError, Entry, new_entry
from smsfilter.store.messages.message import Message
from smsfilter.store.messages.records import fingerprint
from smsfilter.store.messages.rows import row_content

COUNTS = ("spam", "ham", "unlabelled", "late_labels", "reports", "skipped")


class FileRow(NamedTuple):
    """One row of a message file: the input stream entry that was made from it, and its cells."""

    entry: Entry
    # `cells` are the row's cells as in the file, except that a text that was split by unquoted
    # separators is joined into one cell again.
    cells: list[str]
    # `name` lets the filter recognise a labelled row that has no id, if the row is sent again. It
    # has two parts: a hash of the row's text and sender, and an occurrence number. The number is 1
    # for the file's first row with that hash, 2 for the second, and so on.
    name: str | None = None


class MessageFile:
    """A user's file of messages, which can be iterated over once to get its rows.

    A row that cannot be read is skipped, and `on_bad_row` is called with a description of the
    error.
    """

    def __init__(
        self,
        path: str,
        options: ReadOptions | None = None,
        on_bad_row: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._options = options = options or ReadOptions()
        self._labels = Labels(options.spam_labels, options.ham_labels)
        self._on_bad_row = on_bad_row
        self._running_hash = hashlib.blake2b(digest_size=12)
        # `counts` holds the number of rows read so far of each kind in `COUNTS`, such as "spam".
        self.counts: Counter[str] = Counter()
        # `has_unread_rest` is True if reading had to stop at a bad row, so that an unknown number
        # of later rows were not read.
        self.has_unread_rest = False
        # `repeats` is an optional counter of identical rows, which a caller may set before reading.
        # If it is set, each labelled row that has no id gets a name (`FileRow.name`), so that the
        # filter recognises the row if the file is sent again.
        self.repeats: Repeats | None = None
        self._name = "standard input" if path == "-" else path
        with naming(self._name), ExitStack() as opened:
            self.source = opened.enter_context(Source(path))
            self.table = table = open_table(self.source, options, self._labels)
            self.sample = Sample(table)
            ids_are_chosen = table.ids_are_chosen or self.is_our_export
            self.columns = find_columns(self.sample, options, self._labels, ids_are_chosen)
            opened.pop_all()
        self.notices = table.notices + self.columns.notices
        # A CSV or TSV row is rejected if it has data beyond its first `_width` cells. `_width` is
        # normally the header's number of cells. If at least 90% of the first rows have more cells
        # than the header, it is the number of cells that those rows reach.
        wide = [len(row.cells) for row in table.sample]
        self._width = max(len(table.names), sorted(wide)[len(wide) // 10] if len(wide) > 1 else 0)
        self._places = [(n, at) for n, at in self.columns.by_field.items() if at is not None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def __iter__(self) -> Iterator[FileRow]:
        unit = self.table.unit
        with naming(self._name):
            for row in self.table.rows:
                if row.line <= self.table.header_line or self._is_blank(row):
                    continue
                try:
                    read = self._read(row)
                except BadEntryError as error:
                    self.counts["skipped"] += 1
                    self.has_unread_rest |= str(error).endswith(REST_UNREAD)
                    self._on_bad_row(f"{self.source.name}, {unit} {row.line}: skipped: {error}")
                    continue
                entry = read.entry
                kind = (entry.label or "unlabelled") if entry.text else "late_labels"
                self.counts["reports" if entry.reporter else kind] += 1
                yield read

    @cached_property
    def has_our_results(self) -> bool:
        """Return whether this file is a results file that `smsfilter produce --out` wrote."""
        names = self.table.names
        return any(names[index : index + 3] == RESULT_COLUMNS for index in range(len(names)))

    @cached_property
    def is_our_export(self) -> bool:
        return self.table.names == EXPORT_COLUMNS

    @property
    def messages(self) -> int:
        return self.counts["spam"] + self.counts["ham"] + self.counts["unlabelled"]

    def _is_blank(self, row: Row) -> bool:
        if self.table.format.startswith("JSON"):
            return not row.problem and not any(row.cells)
        return row.is_empty or (row.cells == self.table.names and bool(self.table.header_line))

    def _read(self, row: Row) -> FileRow:
        if row.problem:
            raise BadEntryError(row.problem)
        cells = self._gather(row.cells)
        if self.table.separator and self.has_our_results:
            cells = [*map(from_text_cell, cells)]
        elif self.table.separator and self.is_our_export:
            cells = [*map(from_export_cell, cells)]
        fields = self._fields(cells)
        # A row with no id is given one, made by hashing the texts and senders of all rows so far.
        # This is done before the label is checked, so a row with a bad label is hashed too. Fixing
        # that label in the file then does not change the ids of the later rows.
        name = self._identify(fields) if fields.get("text") else None
        if audit := fields.get("audit"):
            fields["audit"] = FLAGS.get(fold(audit)) == "spam"
        try:
            fields["label"] = self._label(fields.get("label", ""))
            entry = new_entry(Message(**fields))
        except BadEntryError as error:
            if "UTF-8" in str(error):
                raise BadEntryError(
                    f"it is not valid {self.table.encoding}; see --encoding"
                ) from None
            raise
        # A subscriber's report needs none of the marks that let the filter recognise a row that is
        # sent twice. The filter ignores a repeated report from the same reporter anyway.
        if entry.reporter:
            return FileRow(entry, cells)
        if self.repeats and entry.text:
            entry.file_row = 1
        elif self.repeats:
            entry.file_row = self.repeats.count(fingerprint(f"{entry.label}:{entry.id}"))
        return FileRow(entry, cells, name if entry.label else None)

    def _fields(self, cells: list[str]) -> dict[str, Any]:
        columns = self.columns
        fields: dict[str, Any] = {
            name: cells[index] if name == "text" or self.is_our_export else cells[index].strip()
            for name, index in self._places
            if index < len(cells) and cells[index]
        }
        if columns.party_and_direction and max(columns.party_and_direction) < len(cells):
            party, direction = (cells[index].strip() for index in columns.party_and_direction)
            fields["sender" if fold(direction) in INCOMING else "recipient"] = party
        if "sent_at" in fields and columns.read_time:
            clock = [] if columns.time_of_day is None else cells[columns.time_of_day :][:1]
            fields["sent_at"] = columns.read_time(" ".join([fields["sent_at"], *clock]))
        for name in ("id", "sender", "recipient"):
            if name in fields and is_rounded(fields[name]):
                if name == "id":
                    raise rounded_ids_error()
                del fields[name]
        return fields

    def _identify(self, fields: dict[str, Any]) -> str | None:
        """Give a file's row an id if it has none, and return a name that identifies repeats.

        The id is a hash of the texts and senders of all rows so far, and is put into `fields`. The
        name depends only on this row and on how many identical rows came before it.

        The result is None if no name is needed: the row has its own id or is a subscriber's report,
        the file has no labels, or the caller has not set the `repeats` counter.
        """
        hashed = row_content(fields["text"], fields.get("sender"))
        self._running_hash.update(hashed)
        if fields.get("id"):
            return None
        fields["id"] = self._running_hash.hexdigest()
        has_labels = self._options.label or self.columns.by_field["label"] is not None
        if not (self.repeats and has_labels) or fields.get("reporter"):
            return None
        row = fingerprint(hashed.decode())
        return f"{row:x} {self.repeats.count(row)}"

    def _gather(self, cells: list[str]) -> list[str]:
        text, width = self.columns.text, len(self.table.names)
        if text is not None and self.columns.spills and len(cells) > text + 1:
            end = max((index for index, cell in enumerate(cells) if cell), default=text) + 1
            return [*cells[:text], (self.table.separator or ",").join(cells[text:end])]
        # Reject a CSV or TSV row that has extra cells, because an unquoted separator in its text
        # has probably shifted its columns. Rows in other formats cannot shift like that.
        if width and self.table.separator and any(map(str.strip, cells[self._width :])):
            raise BadEntryError(f"it has {len(cells)} cells, and the header has {width}")
        return cells

    def _label(self, value: str) -> str | None:
        if self._options.no_labels or self._options.label or not value:
            return self._options.label
        if label := self._labels.meaning(value):
            return label
        raise BadEntryError("unknown label; see --spam-labels and --ham-labels")

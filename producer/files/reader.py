"""The one reader of message files."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.columns import find_columns
from smsfilter.producer.files.labels import FLAGS, Labels, fold
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.rows import Row
from smsfilter.producer.files.sample import Sample
from smsfilter.producer.files.scratch import Repeats
from smsfilter.producer.files.source import Source
from smsfilter.producer.files.table import open_table
from smsfilter.producer.files.writer import (
    EXPORT_COLUMNS,
    RESULT_COLUMNS,
    from_export_cell,
    from_text_cell,
)
from smsfilter.store.entries import BadEntryError, Entry, new_entry
from smsfilter.store.message import Message
from smsfilter.store.records import fingerprint
from smsfilter.store.rows import row_content

COUNTS = ("spam", "ham", "unlabelled", "late_labels", "reports", "skipped")


class FileRow(NamedTuple):
    """A row that was read, as an entry and as its cells."""

    entry: Entry
    cells: list[str]  # As in the file, with a spilled text in one cell again.
    # For a labelled row with no id: its text and sender, hashed, and which repeat of those it is.
    name: str | None = None


class MessageFile:
    """A user's file of messages, to iterate over once. A bad row goes to `on_bad_row`."""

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
        self.counts: Counter[str] = Counter()  # By the kinds in `COUNTS`.
        self.repeats: Repeats | None = None  # Set by whoever needs to know rows when they recur.
        self.source = Source(path)
        try:
            self.table = table = open_table(self.source, options, self._labels)
            self.sample = Sample(table.names, table.sample)
            self.columns = find_columns(
                self.sample, options, self._labels, table.ids_are_chosen or self.is_our_export
            )
        except SmsFilterError as error:
            self.source.close()
            named = str(error) if self.source.name in str(error) else f"{self.source.name}: {error}"
            raise SmsFilterError(named) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def __iter__(self) -> Iterator[FileRow]:
        unit = {"JSON array": "item", "xlsx": "row"}.get(self.table.format, "line")
        try:
            for row in self.table.rows:
                if row.line <= self.table.header_line or self._is_blank(row):
                    continue
                try:
                    read = self._read(row)
                except BadEntryError as error:
                    self.counts["skipped"] += 1
                    self._on_bad_row(f"{self.source.name}, {unit} {row.line}: skipped: {error}")
                    continue
                entry = read.entry
                kind = (entry.label or "unlabelled") if entry.text else "late_labels"
                self.counts["reports" if entry.reporter else kind] += 1
                yield read
        except UnicodeError:
            raise SmsFilterError(
                f"{self.source.name} is not all {self.table.encoding}; name its --encoding"
            ) from None

    @cached_property
    def has_our_results(self) -> bool:
        """Whether `produce --out` wrote this file."""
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
        cells, columns = self._gather(row.cells), self.columns
        if self.table.separator and self.has_our_results:
            cells = [*map(from_text_cell, cells)]
        elif self.table.separator and self.is_our_export:
            cells = [*map(from_export_cell, cells)]
        fields: dict[str, Any] = {
            name: cells[index] if name == "text" else cells[index].strip()
            for name, index in columns.by_field.items()
            if index is not None and index < len(cells)
        }
        # Before the checks, so that mending a bad label leaves the ids of later rows as they were.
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
        if entry.reporter:  # A reporter who repeats a report is not heard again.
            return FileRow(entry, cells)
        if self.repeats and entry.text:
            entry.file_row = 1
        elif self.repeats:
            entry.file_row = self.repeats.count(fingerprint(f"{entry.label}:{entry.id}"))
        return FileRow(entry, cells, name if entry.label else None)

    def _identify(self, fields: dict[str, Any]) -> str | None:
        """Give a message that has no id the running hash. Return its name, if it needs one."""
        hashed = row_content(fields["text"], fields.get("sender"))
        self._running_hash.update(hashed)
        if fields.get("id"):
            return None
        fields["id"] = self._running_hash.hexdigest()
        if not self.repeats or self.columns.by_field["label"] is None or fields.get("reporter"):
            return None
        row = fingerprint(hashed.decode())
        return f"{row:x} {self.repeats.count(row)}"

    def _gather(self, cells: list[str]) -> list[str]:
        text, width = self.columns.text, len(self.table.names)
        if text is not None and self.columns.spills and len(cells) > text + 1:
            end = max((index for index, cell in enumerate(cells) if cell), default=text) + 1
            return [*cells[:text], (self.table.separator or ",").join(cells[text:end])]
        if width and any(cell.strip() for cell in cells[width:]):
            raise BadEntryError(f"it has {len(cells)} cells, and the header has {width}")
        return cells

    def _label(self, value: str) -> str | None:
        if self._options.no_labels or not value:
            return None
        if label := self._labels.meaning(value):
            return label
        raise BadEntryError("unknown label; see --spam-labels and --ham-labels")

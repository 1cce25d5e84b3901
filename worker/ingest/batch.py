"""Turn a batch of input entries into columns, and check the entries against the stream contract."""

from collections.abc import Sequence
from operator import getitem, itemgetter
from typing import Any, NamedTuple, Self

from msgspec import Struct

from smsfilter.store.messages.entries import KNOWN_FIELDS, BadEntryError, Entry, parse_entry
from smsfilter.store.messages.message import MAX_NAME_BYTES, MAX_TEXT_BYTES

LOST = "lost: someone deleted it from the stream before it was processed"

# A `RawEntry` is a stream entry's id and its fields, as Redis returns them. The fields are None if
# the entry was deleted from the stream.
RawEntry = tuple[bytes, list[bytes] | None]

_LIMITS = {b"text": MAX_TEXT_BYTES} | dict.fromkeys(
    [b"id", b"sender", b"recipient", b"customer"], MAX_NAME_BYTES
)
_USUAL_FIELDS = {*_LIMITS, b"sent_at", b"label"}
_MS_DIGITS = 13
_names = itemgetter(slice(0, None, 2))


class Refusal(NamedTuple):
    """An input entry that was refused, with the reason. It will be stored as a dead letter."""

    entry_id: str
    reason: str


class Batch(Struct):
    """Entries in the order of the stream. Row N of each column belongs to entry N.

    An ordinary entry is an unlabelled message whose fields are clearly valid; its row holds all its
    data. Any other entry is stored in `others`, as an `Entry` or, if it breaks the contract, a
    `Refusal`. For such an entry, only the columns `entry_ids` and `ids` are used.
    """

    entry_ids: list[str] = []
    texts: list[str] = []
    ids: list[str] = []
    senders: list[str | None] = []
    recipients: list[str | None] = []
    customers: list[str | None] = []
    sent_at: list[int | None] = []
    # `others` maps row numbers to the entries that are not plain, valid, unlabelled messages.
    others: dict[int, Entry | Refusal] = {}

    @classmethod
    def of(cls, entries: Sequence[Entry | Refusal]) -> Self:
        """Return a batch of these entries, all marked to be handled one by one (in `others`)."""
        size, entry_ids = len(entries), [entry.entry_id for entry in entries]
        ids = [entry.id if isinstance(entry, Entry) else entry.entry_id for entry in entries]
        empty: Any = ([None] * size for _ in range(4))
        return cls(entry_ids, [""] * size, ids, *empty, others=dict(enumerate(entries)))  # type: ignore[misc]

    def __len__(self) -> int:
        return len(self.entry_ids)

    def part(self, start: int, end: int) -> "Batch":
        """Return a batch of the rows from `start` up to, but not including, `end`."""
        if start == 0 and end >= len(self):
            return self
        columns = (getattr(self, name)[start:end] for name in self.__struct_fields__[:-1])
        others = {row - start: one for row, one in self.others.items() if start <= row < end}
        return Batch(*columns, others)  # type: ignore[call-arg]

    def select(self, rows: Sequence[int]) -> "Batch":
        """Return a batch of only the given rows, which must all be valid, unlabelled messages."""
        names = self.__struct_fields__[:-1]
        columns: Any = ([*map(getattr(self, name).__getitem__, rows)] for name in names)
        return Batch(*columns)

    def entry(self, row: int) -> Entry | Refusal:
        """Return one row as an `Entry` or a `Refusal`, building it from the columns if needed."""
        return self.others.get(row) or Entry(
            self.texts[row] or None,
            self.ids[row],
            self.senders[row],
            recipient=self.recipients[row],
            customer=self.customers[row],
            sent_at=self.sent_at[row],
            entry_id=self.entry_ids[row],
        )


def parse_batch(read: Sequence[RawEntry]) -> Batch:
    """Turn raw stream entries into columns. Only unusual entries are validated one by one."""
    if not read:
        return Batch()
    fields = _Fields([entry[1] or [] for entry in read])
    entry_ids = [entry[0].decode() for entry in read]
    texts, ids, senders, recipients, customers = map(fields.strings, _LIMITS)
    ids = ids if all(ids) else [name or entry for name, entry in zip(ids, entry_ids, strict=True)]
    batch = Batch(entry_ids, texts, ids, senders, recipients, customers, fields.times())  # type: ignore[arg-type]

    labels, odd = fields.column(b"label"), fields.odd
    for row in range(len(read)) if odd or any(labels) or not all(texts) else ():
        label = labels[row] if labels else b""
        if row in odd or label not in (b"", b"spam", b"ham") or not texts[row]:
            batch.others[row] = other = _checked(entry_ids[row], read[row][1])
            batch.ids[row] = other.id if isinstance(other, Entry) else other.entry_id
        elif label:
            batch.others[row] = entry = batch.entry(row)
            entry.label = "spam" if label == b"spam" else "ham"  # type: ignore[union-attr]
    return batch


def _checked(entry_id: str, fields: list[bytes] | None) -> Entry | Refusal:
    try:
        return Refusal(entry_id, LOST) if fields is None else parse_entry(entry_id, fields)
    except BadEntryError as error:
        return Refusal(entry_id, str(error))


class _Fields:
    """Extracts columns of field values from raw stream entries.

    It also collects, in `odd`, the numbers of the unusual rows that must be validated one by one.
    """

    def __init__(self, entries: list[list[bytes]]) -> None:
        layouts = [*map(tuple, map(_names, entries))]
        self._layouts = {layout: number for number, layout in enumerate({*layouts})}
        self._of_rows = [*map(self._layouts.__getitem__, layouts)] if len(self._layouts) > 1 else []
        # If the entries differ in their field names or order, append an empty value to each entry.
        # `column` reads that value for any field that the entry lacks.
        self._entries = [[*fields, b""] for fields in entries] if self._of_rows else entries
        is_odd = [
            len({*layout}) < len(layout) or not _USUAL_FIELDS.issuperset(KNOWN_FIELDS & {*layout})
            for layout in self._layouts
        ]
        numbers = self._of_rows or [0] * len(entries)
        self.odd = (
            {row for row, n in enumerate(numbers) if is_odd[n]} if any(is_odd) else set[int]()
        )

    def column(self, name: bytes) -> list[bytes]:
        """Return each entry's value of a field, or an empty list if no entry has that field."""
        places = [2 * one.index(name) + 1 if name in one else -1 for one in self._layouts]
        if max(places) < 0:
            return []
        if not self._of_rows:
            return [*map(itemgetter(places[0]), self._entries)]
        return [*map(getitem, self._entries, map(places.__getitem__, self._of_rows))]

    def strings(self, name: bytes) -> list[str | None]:
        """Return each entry's value of a field as a string, or None where it is absent or empty."""
        if not (values := self.column(name)):
            return [None] * len(self._entries)
        if max(map(len, values)) > _LIMITS[name]:
            self.odd.update(row for row, value in enumerate(values) if len(value) > _LIMITS[name])
        try:
            strings: list[str | None] = [*map(bytes.decode, values)]
        except UnicodeDecodeError:
            strings = [value.decode(errors="replace") for value in values]
            self.odd.update(row for row, one in enumerate(strings) if one and "\ufffd" in one)
        return strings if all(values) else [one or None for one in strings]

    def times(self) -> list[int | None]:
        """Return each entry's `sent_at` if it is a Unix time in milliseconds, and None if not."""
        if not (values := self.column(b"sent_at")):
            return [None] * len(self._entries)
        times = [
            int(v) if len(v) == _MS_DIGITS and v.isdigit() and v >= b"1" else None for v in values
        ]
        if not all(times):
            self.odd.update(row for row, value in enumerate(values) if value and not times[row])
        return times

"""A table of the newest signatures, in which a text's near-copies are found."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.campaigns.signature import HASHES, NEAR, Signatures
from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.stages.features import mix

_BANDS, _BAND_WIDTH = 10, 3
_ROW_BITS, _ROW = 16, 2**16 - 1
_Ints = NDArray[np.int64]
_Cells = NDArray[np.int32]


class NearCopies(NamedTuple):
    """The newest signatures, each in a row with a number. A new one replaces the oldest.

    A search compares every row, unless the table is indexed. An indexed search compares only the
    rows that share a band (a few positions) with the signature, and may miss a distant copy.

    Python code calls the methods. A kernel takes the fields as `*table`, since numba is slow to
    unpack a tuple. The kernel rebuilds the table from them, and calls the functions `find`, `scan`,
    `add` and `age`.

    >>> from smsfilter.worker.campaigns.signature import signatures
    >>> code, copy, other = signatures(["Your code is 12", "YOUR code is 9!", "See you at lunch"])
    >>> table = NearCopies.empty(100)
    >>> table.add(code), table.find(copy), table.find(other)
    (0, 0, -1)
    """

    signatures: Signatures
    numbers: _Ints  # The number that the caller gave each row, such as its campaign.
    cells: _Cells  # The index, which maps a band's hash to the newest row with that band.
    counter: _Ints  # An array of one element, which holds `written`.
    size: int  # How many of the newest signatures can be found.

    @classmethod
    def empty(cls, size: int, *, is_indexed: bool = False, spare: int = 0) -> Self:
        """Return an empty table. Up to `spare` additions can be taken back, by `move_to`."""
        rows = size + spare
        if is_indexed and rows > _ROW + 1:
            raise ValueError(f"an indexed table has at most {_ROW + 1} rows")
        cells = 1 << (2 * _BANDS * size).bit_length() if is_indexed else 0
        return cls(
            np.zeros((rows, HASHES), np.uint16),
            np.zeros(rows, np.int64),
            np.full(cells, -1, np.int32),
            np.zeros(1, np.int64),
            size,
        )

    @classmethod
    def from_bytes(cls, size: int, rows: bytes, written: int) -> Self:
        """Return a table with no index, from its first rows as `to_bytes` gives them."""
        table, signatures = cls.empty(size), np.frombuffer(rows, "<u2").reshape(-1, HASHES)
        table.signatures[: len(signatures)] = signatures
        table.move_to(written)
        return table

    def to_bytes(self, row: int | None = None) -> bytes:
        """Return one row's signature, or those of all the rows, as snapshots store them."""
        return (self.signatures if row is None else self.signatures[row]).astype("<u2").tobytes()

    @property
    def written(self) -> int:
        """How many signatures have ever been added."""
        return self.counter.item()

    def move_to(self, written: int) -> None:
        """Set the count of added signatures, which decides the row that is written next."""
        self.counter[0] = written

    def find(self, signature: Signatures) -> int:
        """Return the row of the nearest copy, or -1 if none is near."""
        return _find(signature, *self)

    def add(self, signature: Signatures, *, if_new: bool = False) -> int:
        """Add a signature, and return its row.

        With `if_new`, add nothing and return -1 if the table already has a near-copy.
        """
        return _add(signature, if_new, *self)

    def add_all(self, signatures: Signatures, numbers: _Ints) -> None:
        _add_all(signatures, numbers, *self)

    def since(self, written: int) -> list[tuple[int, Signatures]]:
        """Return the numbers and the signatures that were added after the first `written`."""
        rows = (place % len(self.numbers) for place in range(written, self.written))
        return [(self.numbers.item(row), self.signatures[row]) for row in rows]

    def by_number(self, numbers: list[int]) -> dict[int, Signatures]:
        """Return one signature for each of these numbers that some row has."""
        in_use = self.numbers[: self.written]
        rows = np.flatnonzero(np.isin(in_use, numbers, kind="sort"))[::-1].tolist()
        return {in_use.item(row): self.signatures[row] for row in rows}


def are_near(signatures: Signatures, signature: Signatures) -> NDArray[np.bool_]:
    """Return, for each of `signatures`, whether it is a near-copy of `signature`."""
    agreements: _Ints = (signatures == signature).sum(axis=1)
    return agreements >= NEAR


@subroutine
def find(table: NearCopies, signature: Signatures) -> int:
    """Return the row of the nearest copy, or -1. This uses the index, if there is one."""
    if not len(table.cells):
        return scan(table, signature)
    best, most, in_use = -1, NEAR - 1, min(table.counter[0], table.size)
    for number in range(_BANDS if in_use else 0):
        hashed = _band(signature, number)
        cell = table.cells[hashed & len(table.cells) - 1]
        row = cell & _ROW
        if cell >> _ROW_BITS != _check(hashed) or row == best or age(table, row) >= in_use:
            continue
        same = _agreement(table.signatures[row], signature)
        if same > most:
            best, most = row, same
            if same == HASHES:
                break
    return best


@subroutine
def scan(table: NearCopies, signature: Signatures) -> int:
    """Return the row of the nearest copy, or -1. This compares every row, so it misses none."""
    best, most = -1, NEAR - 1
    for row in range(min(table.counter[0], len(table.numbers))):
        same = _agreement(table.signatures[row], signature)
        if same > most:
            best, most = row, same
            if same == HASHES:
                break
    return best if best >= 0 and age(table, best) < table.size else -1


@subroutine
def add(table: NearCopies, signature: Signatures, number: int) -> int:
    """Add a signature, and return its row."""
    row = table.counter[0] % len(table.numbers)
    for place in range(HASHES):
        table.signatures[row, place] = signature[place]
    table.numbers[row] = number
    table.counter[0] += 1
    for index in range(_BANDS if len(table.cells) else 0):
        hashed = _band(signature, index)
        table.cells[hashed & len(table.cells) - 1] = _check(hashed) << _ROW_BITS | row
    return int(row)


@subroutine
def age(table: NearCopies, row: int) -> int:
    """Return how many signatures have been added since this row's."""
    return int((table.counter[0] - 1 - row) % len(table.numbers))


@subroutine
def _agreement(one: Signatures, other: Signatures) -> int:
    same = 0
    for place in range(HASHES):
        same += one[place] == other[place]
    return same


@subroutine
def _band(signature: Signatures, number: int) -> int:
    """Hash some places of a signature. Near-copies tend to share one of their bands."""
    hashed, first = number, np.uint64(_BAND_WIDTH * number)  # Unsigned indexes need no wrapping.
    for place in range(_BAND_WIDTH):
        hashed = hashed << 15 ^ signature[first + np.uint64(place)]
    return mix(0, hashed)


@subroutine
def _check(hashed: int) -> int:
    """Return extra bits of a band's hash, which are stored in its index cell.

    A search compares these bits first, so it fetches few rows that do not match.
    """
    return hashed >> 32 & 0x7FFF


# `_find` and `_add` are called once per signature, so they list the table's fields as separate
# parameters. That is the form that numba accepts fastest.
@kernel
def _find(
    signature: Signatures,
    rows: Signatures,
    numbers: _Ints,
    cells: _Cells,
    counter: _Ints,
    size: int,
) -> int:
    return find(NearCopies(rows, numbers, cells, counter, size), signature)


@kernel
def _add(
    signature: Signatures,
    if_new: bool,
    rows: Signatures,
    numbers: _Ints,
    cells: _Cells,
    counter: _Ints,
    size: int,
) -> int:
    table = NearCopies(rows, numbers, cells, counter, size)
    return -1 if if_new and find(table, signature) >= 0 else add(table, signature, 0)


@kernel
def _add_all(signatures: Signatures, numbers: _Ints, *table: Any) -> None:
    for i in range(len(numbers)):
        add(NearCopies(*table), signatures[i], numbers[i])

"""Keep the signatures of the newest texts in a table, and search the table for near-copies."""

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
    """Stores the newest signatures in a ring buffer, and finds the near-copies of a signature.

    Each row of this table has a signature, which is a list of hashes, and a number that the caller
    chose, such as a campaign's id. Without an index, a search compares every row. With an index, it
    compares only rows that share three consecutive hashes (a band) with the signature, so it may
    miss a less similar copy. `add` and `find` return a row's index, and `find` gives -1 for none.

    Python code calls the methods. A numba kernel takes the table's fields as separate arguments,
    because numba is slow to unpack a tuple. The kernel rebuilds the table from those arguments, and
    calls this module's functions `find`, `scan`, `add` and `age`.

    >>> from smsfilter.worker.campaigns.signature import signatures
    >>> code, copy, other = signatures(["Your code is 12", "YOUR code is 9!", "See you at lunch"])
    >>> table = NearCopies.empty(100)
    >>> table.add(code), table.find(copy), table.find(other)
    (0, 0, -1)
    """

    signatures: Signatures
    # `numbers` has the number that the caller stored with each signature, such as a campaign's id.
    numbers: _Ints
    # `cells` is the search index. It maps the hash of a band (three consecutive hashes of a
    # signature) to the newest row that has that band. It is empty if the table has no index.
    cells: _Cells
    # `counter` holds how many signatures have ever been added. It is an array of one element, so
    # that kernels can update it in place.
    counter: _Ints
    size: int  # `size` is how many of the newest signatures a search can find.

    @classmethod
    def empty(cls, size: int, *, is_indexed: bool = False, spare: int = 0) -> Self:
        """Return an empty table in which the newest `size` signatures can be found.

        The table has `spare` extra rows, so that `move_to` can undo that many additions.
        """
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
        """Rebuild a table of signatures, with no search index, from bytes that `to_bytes` returned.

        If `rows` has fewer than `size` signatures, the rest of the table stays empty. `written` is
        how many signatures were ever added.
        """
        table, signatures = cls.empty(size), np.frombuffer(rows, "<u2").reshape(-1, HASHES)
        table.signatures[: len(signatures)] = signatures
        table.move_to(written)
        return table

    def to_bytes(self, row: int | None = None) -> bytes:
        """Return one row's signature, or by default all signatures, as bytes for a snapshot."""
        return (self.signatures if row is None else self.signatures[row]).astype("<u2").tobytes()

    @property
    def written(self) -> int:
        """How many signatures have ever been added."""
        return self.counter.item()

    def move_to(self, written: int) -> None:
        """Put the table back to the time when `written` signatures had been added to it.

        That count decides which row of the ring buffer is written next.
        """
        self.counter[0] = written

    def find(self, signature: Signatures) -> int:
        """Return the row of the closest near-copy of `signature`, or -1 if the table has none."""
        return _find(signature, *self)

    def add(self, signature: Signatures, *, if_new: bool = False) -> int:
        """Add a signature, and return its row.

        With `if_new`, add nothing and return -1 if the table already has a near-copy.
        """
        return _add(signature, if_new, *self)

    def add_all(self, signatures: Signatures, numbers: _Ints) -> None:
        _add_all(signatures, numbers, *self)

    def since(self, written: int) -> list[tuple[int, Signatures]]:
        """Return the signatures that were added to the table after the first `written` ones.

        Each is paired with the number that the caller stored with it, such as a campaign's id.
        """
        rows = (place % len(self.numbers) for place in range(written, self.written))
        return [(self.numbers.item(row), self.signatures[row]) for row in rows]

    def by_number(self, numbers: list[int]) -> dict[int, Signatures]:
        """Look up signatures by the numbers that were stored with them, such as campaign ids.

        Return one signature for each of `numbers`, and leave out a number that the table lacks.
        """
        in_use = self.numbers[: self.written]
        rows = np.flatnonzero(np.isin(in_use, numbers, kind="sort"))[::-1].tolist()
        return {in_use.item(row): self.signatures[row] for row in rows}


def are_near(signatures: Signatures, signature: Signatures) -> NDArray[np.bool_]:
    """Return, for each of `signatures`, whether it is a near-copy of `signature`."""
    agreements: _Ints = (signatures == signature).sum(axis=1)
    return agreements >= NEAR


@subroutine
def find(table: NearCopies, signature: Signatures) -> int:
    """Return the row of the closest near-copy of `signature`, or -1 if none is found.

    The search uses the table's index if there is one, and otherwise compares every row.
    """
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
    """Return the row of the closest near-copy of `signature`, or -1 if the table has none.

    Unlike a search by the index, this compares every row, so it misses no near-copy.
    """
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
    """Add a signature and its number to the table, over the oldest row. Return the row's index."""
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
    """Return how many signatures have been added to the table since this row was written."""
    return int((table.counter[0] - 1 - row) % len(table.numbers))


@subroutine
def _agreement(one: Signatures, other: Signatures) -> int:
    same = 0
    for place in range(HASHES):
        same += one[place] == other[place]
    return same


@subroutine
def _band(signature: Signatures, number: int) -> int:
    """Return the hash of one band of a signature, as a key for the search index.

    A band is three consecutive hashes, and `number` says which band. Near-copies are likely to
    agree in at least one whole band.
    """
    # `first` is unsigned for speed: numba then skips its handling of negative array indexes.
    hashed, first = number, np.uint64(_BAND_WIDTH * number)
    for place in range(_BAND_WIDTH):
        hashed = hashed << 15 ^ signature[first + np.uint64(place)]
    return mix(0, hashed)


@subroutine
def _check(hashed: int) -> int:
    """Return 15 bits of a hash, which the search index stores to detect collisions.

    The index is a hash table from a band (three consecutive hashes of a signature) to a row of
    signatures. Different bands can fall in the same cell. A search reads the cell's row only if
    these bits match too, so it seldom compares a signature in vain.
    """
    return hashed >> 32 & 0x7FFF


# The kernels `_find` and `_add` are called once per signature, so the cost of the call matters.
# They take the table's fields as separate parameters, because numba accepts that form fastest.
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

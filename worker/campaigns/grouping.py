"""Group near-identical messages as they come.

A text that is seen once is remembered by this worker alone. When a near-copy follows, the two
found a campaign. Workers keep the same list of campaigns' signatures, in the same order, and each
proposes its additions to that list before it uses them.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smsfilter.store.campaigns import MAX_SIGNATURES
from smsfilter.worker.campaigns.signature import (
    HASHES,
    NEAR,
    Signatures,
    agreement,
    band,
    from_text,
    nearest,
    sign,
    to_text,
)
from smsfilter.worker.model.characters import Characters, character_table, code_points
from smsfilter.worker.model.compiled import kernel, step
from smsfilter.worker.model.features import mix

_BANDS, _BAND_WIDTH = 10, 3
SINGLES, PINNED = 2**15, 2**15
_SPARE = 2048  # Rows beyond those in use, so that a refused proposal has overwritten none of them.
_ID = 2**48 - 1
_ROW_BITS, _ROW = 16, 2**16 - 1
_Ints = NDArray[np.int64]


class _Ring(NamedTuple):
    """The newest signatures, each with a number, and a table that finds them by their bands."""

    signatures: Signatures
    numbers: _Ints
    cells: NDArray[np.int32]  # For a band's hash, the row that had it last.
    written: _Ints  # One number: how many there have ever been.

    @classmethod
    def of(cls, size: int) -> "_Ring":
        rows = size + _SPARE
        cells = np.full(1 << (2 * _BANDS * size).bit_length(), -1, np.int32)
        return cls(
            np.zeros((rows, HASHES), np.uint16),
            np.zeros(rows, np.int64),
            cells,
            np.zeros(1, np.int64),
        )


class Grouped(NamedTuple):
    """What `Grouper.group` found for some texts."""

    campaigns: list[int]  # 0 for none.
    # For a text that founds a campaign, the tag of the text that came first; otherwise 0.
    firsts: list[int]
    proposed: list[tuple[str, str]]  # Ids and signatures, to add to the shared list.


class Grouper:
    """Finds each text's campaign. Its memory is fixed: the oldest signatures make way."""

    def __init__(self) -> None:
        self._known, self._singles, self._pinned = map(_Ring.of, (MAX_SIGNATURES, SINGLES, PINNED))

    @property
    def position(self) -> tuple[int, int]:
        """How many signatures the shared list has had, and how many single texts there were."""
        return int(self._known.written[0]), int(self._singles.written[0])

    def warm_up(self) -> None:
        """Load or compile the kernels now, and not when the first message waits for them."""
        self.pin(self.group(["hello"] * 2, np.ones(2, np.int64)).proposed)

    def move_to(self, position: tuple[int, int]) -> None:
        """Take back the latest call of `group`, or put it in force again."""
        self._known.written[0], self._singles.written[0] = position

    def add_shared(self, entries: Sequence[tuple[int, str, str]]) -> None:
        """Add entries of the shared list: each one's number, campaign and signature."""
        if entries:
            self._known.written[0] = entries[0][0] - 1
            _add_all(self._known, *_arrays([entry[1:] for entry in entries]))

    def pin(self, campaigns: Iterable[tuple[str, str]]) -> None:
        """Keep these campaigns' signatures, so that they keep their ids however long they rest."""
        if pairs := [pair for pair in campaigns if pair[1]]:
            _add_all(self._pinned, *_arrays(pairs))

    def signatures_of(self, campaigns: Sequence[str]) -> list[str]:
        """Return one signature of each campaign, or "" if it is known no longer."""
        numbers, found = [int(name, 16) for name in campaigns], {}
        for ring in (self._pinned, self._known):
            in_use = ring.numbers[: ring.written[0]]
            for row in np.flatnonzero(np.isin(in_use, numbers, kind="sort"))[::-1].tolist():
                found[in_use.item(row)] = ring.signatures[row]
        return [to_text(found[number]) if number in found else "" for number in numbers]

    def group(self, cleaned: Sequence[str], tags: _Ints, *, remembers: bool = True) -> Grouped:
        """Group texts in order. A text's tag is a number above 0 by which the caller knows it."""
        size, before = len(cleaned), self.position[0]
        found = np.zeros((2, size), np.int64)
        rings = *self._known, *self._singles, *self._pinned
        _group(*code_points(cleaned), character_table(), tags, remembers, found, *rings)
        rows = (number % len(self._known.numbers) for number in range(before, self.position[0]))
        proposed = [
            (name_of(self._known.numbers.item(row)), to_text(self._known.signatures[row]))
            for row in rows
        ]
        return Grouped(found[0].tolist(), found[1].tolist(), proposed)


@lru_cache(2 * MAX_SIGNATURES)
def name_of(campaign: int) -> str:
    return f"{campaign:012x}"


def _arrays(pairs: Sequence[tuple[str, ...]]) -> tuple[Signatures, _Ints]:
    signatures = from_text("".join(pair[1] for pair in pairs)).reshape(-1, HASHES)
    return signatures, np.array([int(pair[0], 16) for pair in pairs])


@kernel
def _add_all(ring: _Ring, signatures: Signatures, numbers: _Ints) -> None:
    for i in range(len(numbers)):
        _add(ring, signatures[i], numbers[i])


@kernel
def _group(
    texts: Characters,
    ends: _Ints,
    characters: Characters,
    tags: _Ints,
    remembers: bool,
    found: _Ints,
    *rings: NDArray[np.generic],
) -> None:
    """Fill in `found` with each text's campaign and, below that, the tag of any that it joins."""
    known, singles, pinned = _Ring(*rings[:4]), _Ring(*rings[4:8]), _Ring(*rings[8:])  # type: ignore[arg-type]
    signature, bands = np.empty(HASHES, np.uint16), np.empty(_BANDS, np.int64)
    for i in range(len(ends)):
        if not sign(texts[ends[i - 1] if i else 0 : ends[i]], characters, signature):
            continue
        for number in range(_BANDS):
            bands[number] = band(signature, number, _BAND_WIDTH)

        row = _find(known, signature, bands)
        if row >= 0:
            found[0, i] = known.numbers[row]
            if remembers and _age(known, row) > MAX_SIGNATURES // 2:  # It is still in use.
                _add(known, known.signatures[row], known.numbers[row])
            continue
        row = _find(pinned, signature, bands)
        if row >= 0:
            found[0, i] = pinned.numbers[row]
            if remembers:
                _add(known, pinned.signatures[row], pinned.numbers[row])
        elif remembers:
            row = _find(singles, signature, bands)
            if row >= 0:
                found[0, i] = _found(known, signature, singles.signatures[row])
                found[1, i] = singles.numbers[row]
            else:
                _add(singles, signature, tags[i])


@step
def _found(known: _Ring, signature: Signatures, first: Signatures) -> int:
    """Add a campaign for two near-copies, unless there is one that their bands have missed."""
    campaign = 0
    for place in range(HASHES):
        # Where they differ, the lower hash is of a part that only one has, such as a name.
        signature[place] = max(signature[place], first[place])
        campaign = mix(campaign, signature[place])
    row = nearest(known.signatures[: known.written[0]], signature)
    is_known = row >= 0 and _age(known, row) < MAX_SIGNATURES
    campaign = known.numbers[row] if is_known else campaign & _ID | 1
    _add(known, signature, campaign)
    return campaign


@step
def _age(ring: _Ring, row: int) -> int:
    """How many signatures have been added since this row's."""
    return int((ring.written[0] - 1 - row) % len(ring.numbers))


@step
def _find(ring: _Ring, signature: Signatures, bands: _Ints) -> int:
    """Return the row of the nearest copy that shares a band, or -1."""
    best, most, in_use = -1, NEAR - 1, min(ring.written[0], len(ring.numbers) - _SPARE)
    for hashed in bands[: _BANDS if in_use else 0]:
        cell = ring.cells[hashed & len(ring.cells) - 1]
        row = cell & _ROW
        if cell >> _ROW_BITS != _check(hashed) or row == best or _age(ring, row) >= in_use:
            continue
        same = agreement(ring.signatures[row], signature)
        if same > most:
            best, most = row, same
            if same == HASHES:
                break
    return best


@step
def _check(hashed: int) -> int:
    """More bits of a band's hash. With them in its cell, few rows are fetched in vain."""
    return hashed >> 32 & 0x7FFF


@step
def _add(ring: _Ring, signature: Signatures, number: int) -> None:
    row = ring.written[0] % len(ring.numbers)
    for place in range(HASHES):
        ring.signatures[row, place] = signature[place]
    ring.numbers[row] = number
    ring.written[0] += 1
    for index in range(_BANDS):
        hashed = band(signature, index, _BAND_WIDTH)
        ring.cells[hashed & len(ring.cells) - 1] = _check(hashed) << _ROW_BITS | row

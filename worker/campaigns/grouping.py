"""Group near-identical messages as they come.

A text that is seen once is remembered by this worker alone. When a near-copy follows, the two start
a campaign. All workers keep the same list of campaigns' signatures, in the same order. A worker
proposes its additions to that list before it uses them.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smsfilter.store.variants.campaigns import MAX_SIGNATURES
from smsfilter.worker.campaigns.near_copies import NearCopies, add, age, find, scan
from smsfilter.worker.campaigns.signature import HASHES, Signatures, from_text, sign_texts, to_text
from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.stages.features import mix

SINGLES, PINNED = 2**15, 2**15
# Each table has this many spare rows, so that a refused proposal overwrites no row in use.
_SPARE = 2048
_ID = 2**48 - 1
_Ints = NDArray[np.int64]


class Grouped(NamedTuple):
    """What `Grouper.group` found for some texts."""

    campaigns: list[int]  # Each text's campaign, or 0 if the text is in none.
    # For a text that starts a campaign, the tag of its earlier near-copy. For other texts, 0.
    firsts: list[int]
    proposed: list[tuple[str, str]]  # Ids and signatures, to add to the shared list.


class Grouper:
    """Finds each text's campaign. Memory is fixed, since new signatures replace the oldest."""

    def __init__(self) -> None:
        self._known, self._singles, self._pinned = (
            NearCopies.empty(size, is_indexed=True, spare=_SPARE)
            for size in (MAX_SIGNATURES, SINGLES, PINNED)
        )

    @property
    def position(self) -> tuple[int, int]:
        """How many signatures have been added to the shared list, and to the texts seen once."""
        return self._known.written, self._singles.written

    def warm_up(self) -> None:
        """Load or compile the kernels now, and not when the first message waits for them."""
        self.pin(self.group(*sign_texts(["hello"] * 2), np.ones(2, np.int64)).proposed)
        self._known.find(sign_texts(["hello"])[0][0])  # Reports use this kernel.

    def move_to(self, position: tuple[int, int]) -> None:
        """Undo or redo the latest call of `group`, by returning to a saved `position`."""
        self._known.move_to(position[0])
        self._singles.move_to(position[1])

    def add_shared(self, entries: Sequence[tuple[int, str, str]]) -> None:
        """Add entries of the shared list: each one's number, campaign and signature."""
        if entries:
            self._known.move_to(entries[0][0] - 1)
            self._known.add_all(*_arrays([entry[1:] for entry in entries]))

    def pin(self, campaigns: Iterable[tuple[str, str]]) -> None:
        """Keep these campaigns' signatures, so that their ids survive any time without traffic."""
        if pairs := [pair for pair in campaigns if pair[1]]:
            self._pinned.add_all(*_arrays(pairs))

    def signatures_of(self, campaigns: Sequence[str]) -> list[str]:
        """Return one signature of each campaign, or "" if it is known no longer."""
        numbers = [int(name, 16) for name in campaigns]
        found = self._pinned.by_number(numbers) | self._known.by_number(numbers)
        return [to_text(found[number]) if number in found else "" for number in numbers]

    def group(
        self,
        signatures: Signatures,
        is_signed: NDArray[np.bool_],
        tags: _Ints,
        *,
        remembers: bool = True,
    ) -> Grouped:
        """Find each text's campaign, in order, from the arrays that `sign_texts` returned.

        The arrays are not changed. A tag is a number above 0 by which the caller identifies a text.
        """
        if not len(signatures) == len(is_signed) == len(tags):  # The kernel checks no bounds.
            raise ValueError("each text needs a signature, a flag and a tag")
        before, found = self._known.written, np.zeros((2, len(tags)), np.int64)
        tables = *self._known, *self._singles, *self._pinned
        _group(signatures, is_signed, tags, remembers, found, *tables)
        proposed = [(name_of(number), to_text(one)) for number, one in self._known.since(before)]
        return Grouped(found[0].tolist(), found[1].tolist(), proposed)


@lru_cache(2 * MAX_SIGNATURES)
def name_of(campaign: int) -> str:
    return f"{campaign:012x}"


def _arrays(pairs: Sequence[tuple[str, ...]]) -> tuple[Signatures, _Ints]:
    signatures = from_text("".join(pair[1] for pair in pairs)).reshape(-1, HASHES)
    return signatures, np.array([int(pair[0], 16) for pair in pairs])


@kernel
def _group(
    signatures: Signatures,
    is_signed: NDArray[np.bool_],
    tags: _Ints,
    remembers: bool,
    found: _Ints,
    *tables: Any,
) -> None:
    """Rebuild the tables from their arrays, and call `_group_each`.

    The loop is in a separate subroutine, since a kernel would count references for every text.
    """
    known, singles = NearCopies(*tables[:5]), NearCopies(*tables[5:10])
    pinned, shared = NearCopies(*tables[10:]), np.empty(HASHES, np.uint16)
    _group_each(signatures, is_signed, tags, remembers, found, known, singles, pinned, shared)


@subroutine
def _group_each(
    signatures: Signatures,
    is_signed: NDArray[np.bool_],
    tags: _Ints,
    remembers: bool,
    found: _Ints,
    known: NearCopies,
    singles: NearCopies,
    pinned: NearCopies,
    shared: Signatures,
) -> None:
    """Write each text's campaign to `found[0]`.

    If a text starts a campaign, write the tag of its earlier near-copy to `found[1]`.
    """
    for i in range(len(tags)):
        if not is_signed[i]:
            continue
        signature = signatures[i]
        row = find(known, signature)
        if row >= 0:
            found[0, i] = known.numbers[row]
            # The campaign is still active, so add its signature again before it is overwritten.
            if remembers and age(known, row) > known.size // 2:
                add(known, known.signatures[row], known.numbers[row])
            continue
        row = find(pinned, signature)
        if row >= 0:
            found[0, i] = pinned.numbers[row]
            if remembers:
                add(known, pinned.signatures[row], pinned.numbers[row])
        elif remembers:
            row = find(singles, signature)
            if row >= 0:
                found[0, i] = _found(known, signature, singles.signatures[row], shared)
                found[1, i] = singles.numbers[row]
            else:
                add(singles, signature, tags[i])


@subroutine
def _found(known: NearCopies, second: Signatures, first: Signatures, shared: Signatures) -> int:
    """Add a campaign for two near-copies, unless there is one that the index has missed.

    `shared` is filled in with the signature of what the two have in common.
    """
    campaign = 0
    for place in range(HASHES):
        # Keep the higher hash. A lower one comes from a part that only one text has, such as a
        # name.
        shared[place] = max(second[place], first[place])
        campaign = mix(campaign, shared[place])
    row = scan(known, shared)
    campaign = known.numbers[row] if row >= 0 else campaign & _ID | 1
    add(known, shared, campaign)
    return campaign

"""Group near-identical messages into campaigns as they arrive.

A text that has been seen only once is remembered by this worker alone. When a near-copy follows,
the two start a campaign. All workers keep the same list of campaigns' signatures, in the same
order. A worker may use a new signature only after Redis has accepted it into that list.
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
# Each table of signatures is a ring buffer, with `_SPARE` more rows than a search looks at. The
# extra rows make additions reversible: a signature that has just been pushed out is not yet
# overwritten, so it can come back. That is needed when Redis refuses this worker's new signatures.
_SPARE = 2048
_ID = 2**48 - 1
_Ints = NDArray[np.int64]


class Grouped(NamedTuple):
    """Holds the result of `Grouper.group`: each text's campaign, and any new signatures."""

    # `campaigns` has each text's campaign id as an integer, or 0 if the text is in no campaign.
    campaigns: list[int]
    # A campaign starts when a text is a near-copy of an earlier one. For such a text, `firsts` has
    # the earlier text's tag, which is the number that the caller gave it. Other texts have 0.
    firsts: list[int]
    # `proposed` has pairs of a campaign's id and a signature, which the caller must add to the list
    # of signatures that all workers share.
    proposed: list[tuple[str, str]]


class Grouper:
    """Finds each text's campaign by its signature.

    Its memory use is fixed, because new signatures replace the oldest ones.
    """

    def __init__(self) -> None:
        self._known, self._singles, self._pinned = (
            NearCopies.empty(size, is_indexed=True, spare=_SPARE)
            for size in (MAX_SIGNATURES, SINGLES, PINNED)
        )

    @property
    def position(self) -> tuple[int, int]:
        """A bookmark of how many signatures have been stored, for campaigns and for lone texts.

        Each number is the count of signatures ever added to one of the two tables. Passing them to
        `move_to` later undoes the additions that were made in between.
        """
        return self._known.written, self._singles.written

    def warm_up(self) -> None:
        """Load or compile the numba kernels in advance, so that the first message need not wait."""
        self.pin(self.group(*sign_texts(["hello"] * 2), np.ones(2, np.int64)).proposed)
        # Also load the kernel that searches for one signature, because subscribers' reports need
        # it.
        self._known.find(sign_texts(["hello"])[0][0])

    def move_to(self, position: tuple[int, int]) -> None:
        """Put the stored signatures back as they were when `position` was read.

        A value that was saved before the latest call of `group` undoes that call's additions. A
        value that was saved after the call restores them.
        """
        self._known.move_to(position[0])
        self._singles.move_to(position[1])

    def add_shared(self, entries: Sequence[tuple[int, str, str]]) -> None:
        """Add entries that were read from the list of signatures that all workers share.

        Each entry is its sequence number in that list, a campaign's id and a signature.
        """
        if entries:
            self._known.move_to(entries[0][0] - 1)
            self._known.add_all(*_arrays([entry[1:] for entry in entries]))

    def pin(self, campaigns: Iterable[tuple[str, str]]) -> None:
        """Copy these pairs of campaign id and signature to a table that new traffic does not evict.

        Such a campaign keeps its id, however long it goes without a message.
        """
        if pairs := [pair for pair in campaigns if pair[1]]:
            self._pinned.add_all(*_arrays(pairs))

    def signatures_of(self, campaigns: Sequence[str]) -> list[str]:
        """Return one signature for each campaign, or "" if this worker no longer has any for it."""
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
        """Find each text's campaign, in order, and start a campaign when a text is repeated.

        `signatures` and `is_signed` come from `sign_texts`, and are not changed. `tags` identifies
        each text by a number above 0, which the caller chooses. When a near-copy of an earlier text
        starts a campaign, the result gives the earlier text's tag.
        """
        # Check the arrays' lengths here, because the compiled kernel does not check array bounds.
        if not len(signatures) == len(is_signed) == len(tags):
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
    """Find each text's campaign, by unpacking the arguments and calling `_group_each`.

    `tables` has the fields of three tables of signatures: of recent campaigns, of texts seen once,
    and of campaigns that are protected from eviction. The loop over the texts is in a separate
    function because here numba would update the arrays' reference counts for every text, which is
    slow.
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
    """Find each text's campaign, start new campaigns as needed, and write the results to `found`.

    `found[0, i]` gets the campaign id of text `i`. If that text starts a campaign by repeating an
    earlier text, `found[1, i]` gets the earlier text's tag, the number that the caller gave it.
    """
    for i in range(len(tags)):
        if not is_signed[i]:
            continue
        signature = signatures[i]
        row = find(known, signature)
        if row >= 0:
            found[0, i] = known.numbers[row]
            # New signatures overwrite the oldest, but a campaign that still gets messages must not
            # be lost. So add its signature again if it is in the older half of the table.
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
    """Start a campaign for two texts that are near-copies, and return the campaign's id.

    The campaign's signature describes only the wording that both texts have. It is written to the
    array `shared`. The campaign may exist already, because the caller's fast, indexed search can
    miss it. So the signature is compared with every known campaign's, and a match keeps its id.
    """
    campaign = 0
    for place in range(HASHES):
        # Build the signature of what the two texts have in common. Each position in a signature
        # has its own hash function, and holds the lowest hash that this function gives for any of
        # the text's 5-character sequences. Where the two signatures differ, the lower hash comes
        # from a sequence that only one text has, such as part of a name. So keep the higher hash.
        shared[place] = max(second[place], first[place])
        campaign = mix(campaign, shared[place])
    row = scan(known, shared)
    campaign = known.numbers[row] if row >= 0 else campaign & _ID | 1
    add(known, shared, campaign)
    return campaign

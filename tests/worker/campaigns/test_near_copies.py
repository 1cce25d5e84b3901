"""The table of signatures that campaigns, reports, the reference and the hold all use."""

import numpy as np
import pytest

from smsfilter.worker.campaigns.near_copies import NearCopies, are_near
from smsfilter.worker.campaigns.signature import HASHES, NEAR

SIGNATURES = np.random.default_rng(0).integers(1, 2**16, (12, HASHES), np.uint16)
either_kind = pytest.mark.parametrize("is_indexed", [False, True])


def agreeing(signature, places):
    copy = signature.copy()
    copy[places:] ^= 1
    return copy


@either_kind
def test_a_copy_is_near_from_the_threshold_on(is_indexed):
    table, one = NearCopies.empty(1000, is_indexed=is_indexed), SIGNATURES[0]
    table.add(one)
    copies = np.array([agreeing(one, NEAR - 1), agreeing(one, NEAR)])
    assert [*map(table.find, copies)] == [-1, 0]
    assert are_near(copies, one).tolist() == [False, True]


def test_the_nearest_of_several_copies_is_found():
    table = NearCopies.empty(5)
    for places in (40, 60, 50):
        table.add(agreeing(SIGNATURES[0], places))
    assert table.find(SIGNATURES[0]) == 1


@either_kind
def test_only_the_newest_are_found_and_additions_can_be_taken_back(is_indexed):
    table = NearCopies.empty(4, is_indexed=is_indexed, spare=2)

    def found():
        return [table.numbers[row] for row in map(table.find, SIGNATURES) if row >= 0]

    table.add_all(SIGNATURES[:10], np.arange(10))
    assert found() == [6, 7, 8, 9]
    assert [number for number, _ in table.since(8)] == [8, 9]
    table.move_to(8)
    assert found() == [4, 5, 6, 7]


def test_a_table_goes_on_from_its_bytes():
    table = NearCopies.empty(4)
    table.add_all(SIGNATURES[:6], np.arange(6))
    restored = NearCopies.from_bytes(4, table.to_bytes(), table.written)
    assert [*map(restored.find, SIGNATURES[:6])] == [-1, -1, 2, 3, 0, 1]
    assert restored.add(SIGNATURES[6]) == 2


def test_an_index_refuses_more_rows_than_its_cells_can_name():
    with pytest.raises(ValueError, match="at most"):
        NearCopies.empty(2**16, is_indexed=True, spare=1)

"""The short form of benchmarks/faults.py."""

import faults
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.timeout(400)
def test_the_books_balance_after_every_kind_of_fault():
    results, _ = faults.run(10_000, kills=4, freezes=4, restarts=1, planned=1, unplanned=1)
    assert [name for name, held in results.items() if not held] == []


def test_they_do_not_without_the_acknowledgement_guard():
    results, _ = faults.run(10_000, freezes=9, guard=False)
    assert not results["totals equal a recount"]

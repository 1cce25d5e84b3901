"""The short form of benchmarks/faults.py."""

import faults
import pytest

pytestmark = pytest.mark.slow


def test_the_books_balance_after_kills_and_freezes():
    results = faults.run(messages=20_000, faults=6, redis_kills=1)
    assert [name for name, held in results.items() if not held] == []


def test_they_do_not_without_the_acknowledgement_guard():
    results = faults.run(messages=20_000, faults=5, redis_kills=0, guard=False)
    assert not results["totals equal a recount"]

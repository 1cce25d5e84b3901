"""Which lessons a model has, after imports, rollbacks and rebuilds."""

import pytest
from support import HAM, SAMPLE, labelled

from smsfilter.producer import Message
from smsfilter.store.learning.snapshots import list_snapshots
from smsfilter.worker import admin
from smsfilter.worker.learning.lineage import Lineage


@pytest.mark.parametrize("change", [["import", "backup.model"], ["rebuild"]])
def test_labels_older_than_the_memory_are_not_learned_twice_after_a_change(site, change):
    site.client.send_many(labelled(SAMPLE))
    site.drain(replay_memory=100)
    site.run("model", "export", "backup.model")
    site.run("model", *change)
    before = site.model().checksum()
    site.client.send_many(labelled(SAMPLE))
    site.drain()
    assert (site.model().checksum(), site.metrics().learned) == (before, len(SAMPLE))


def test_a_label_that_a_rollback_brought_back_can_be_undone_again(taught):
    store = taught.store()
    [snapshot] = list_snapshots(store)
    for _ in range(2):
        admin.rollback(store, snapshot.name)
        taught.client.label("sample0", "undo")
        taught.drain()
        assert len(taught.model().memory) == len(SAMPLE) - 1


def test_any_number_of_rebuilds_keeps_the_lineage():
    lineage = Lineage("log", since=1)
    for position in range(10, 5000, 10):
        lineage = lineage.inherited(lineage, position, position)
    assert lineage.covers(5)
    rolled_back = lineage.inherited(lineage, 4995, 6000)
    assert [rolled_back.covers(position) for position in (5, 4995, 4996, 6001)] == [
        True,
        True,
        False,
        True,
    ]


def more_ham(site, count, prefix):
    site.client.send_many(Message(f"{HAM} {n}", f"{prefix}{n}", label="ham") for n in range(count))
    site.drain(replay_memory=100)


@pytest.fixture
def rebuilt(site):
    """Its rebuild kept the ham from old50 to old149, and the memory has since lost old50 too."""
    more_ham(site, 150, "old")
    admin.rebuild(site.store())
    more_ham(site, 1, "new")
    return site


@pytest.mark.parametrize("label", ["undo", "forget"])
def test_withdrawing_a_lesson_that_a_rebuild_dropped_subtracts_nothing(rebuilt, label):
    before = rebuilt.model().checksum()
    rebuilt.client.label("old49", label)
    rebuilt.drain()
    assert (rebuilt.model().checksum(), rebuilt.metrics().ham_lessons) == (before, 101)
    assert "label" not in rebuilt.record("old49")


def test_correcting_a_lesson_that_a_rebuild_dropped_only_adds_the_new_label(rebuilt):
    rebuilt.client.label("old49", "spam")
    rebuilt.drain()
    assert (rebuilt.metrics().spam_lessons, rebuilt.metrics().ham_lessons) == (1, 101)


def test_a_lesson_that_a_rebuild_kept_is_subtracted_even_after_the_memory_lost_it(rebuilt):
    assert f"{HAM} 50" not in [old.text for old in rebuilt.model().memory]
    rebuilt.client.label("old50", "undo")
    rebuilt.drain()
    assert rebuilt.metrics().ham_lessons == 100


def test_a_rollback_to_before_a_rebuild_holds_the_dropped_lessons_again(rebuilt):
    [before] = [s for s in list_snapshots(rebuilt.store()) if s.reason == "before rebuild"]
    admin.rollback(rebuilt.store(), before.name)
    rebuilt.client.label("old49", "undo")
    rebuilt.drain()
    assert rebuilt.metrics().ham_lessons == 149

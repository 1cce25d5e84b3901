"""Entries and lessons that crash workers."""

import time

import pytest
from support import HAM, SAMPLE, changed_smsfilter

from smsfilter.producer import Message
from smsfilter.store.learning.snapshots import list_snapshots
from smsfilter.worker.quarantine import Quarantine


def poisoned(how):
    """A worker in which scoring one text goes wrong in this way."""
    return changed_smsfilter(
        "import os; from smsfilter.worker.model.model import Model\n"
        "take = Model.take\n"
        # A labelled one gets as far as the log, and crashes whoever learns it.
        f"Model.take = lambda m, texts, *a: {how} if 'poison' in texts else take(m, texts, *a)"
    )


@pytest.mark.parametrize("label", [None, "spam"])
@pytest.mark.parametrize("how", [pytest.param("os._exit(9)", marks=pytest.mark.slow), "1 / 0"])
def test_an_entry_that_keeps_crashing_workers_is_dead_lettered_alone(taught, how, label):
    taught.client.send_many(
        Message(text, text, label=label) for text in ("before", "poison", "after")
    )
    statuses = []
    while 0 not in statuses:
        statuses.append(taught.worker("--drain", command=poisoned(how)).process.wait(120))
        assert len(statuses) <= 6  # Once when new, once with the others, three times alone.
    [letter] = taught.entries("dead")
    assert (letter["text"], letter["reason"]) == ("poison", "it crashed a worker 3 times")
    assert taught.verdict_ids()[len(SAMPLE) :] == ["before", "after"]

    if label:  # A replay from the snapshot before must honour the skip too.
        taught.redis.hdel("{sms}:snapshots", list_snapshots(taught.store())[0].name)
    assert taught.model().lessons == len(SAMPLE) + 2 * bool(label)
    taught.run("dead", "requeue", "--all")
    taught.drain()
    assert taught.client.verdict("poison")


@pytest.mark.slow
@pytest.mark.parametrize("label", [None, "ham"])
def test_one_bad_entry_in_a_whole_batch_is_found_by_halving(taught, label):
    texts = ["poison" if n == 700 else f"{HAM} {n}" for n in range(1024)]
    taught.client.send_many(Message(text, text, label=label) for text in texts)
    before = taught.script_calls()
    worker = taught.worker("--drain", command=poisoned("1 / 0"))
    assert worker.process.wait(120) == 0
    assert [letter["text"] for letter in taught.entries("dead")] == ["poison"]
    assert sorted(taught.verdict_ids()[len(SAMPLE) :]) == sorted({*texts} - {"poison"})
    assert len(worker.events("crashed")) <= 1 + 10 + 3
    assert taught.script_calls() - before < 500


def test_trying_a_suspect_again_after_an_outage_is_no_crash(site):
    quarantine = Quarantine(site.store())
    for _ in range(5):
        assert quarantine.start_try(["entry 1-0"]) == 1
        time.sleep(0.45)


@pytest.mark.parametrize("culprit", [0, 1, 300, 511, 512, 1023])
def test_each_crash_halves_the_suspects(site, culprit):
    quarantine, waiting, crashes = Quarantine(site.store()), [*map(str, range(1024))], 0
    while (size := quarantine.start_try(waiting)) > 1 or waiting[0] != str(culprit):
        if str(culprit) in waiting[:size]:
            crashes += 1
            quarantine.start_afresh()
        else:
            quarantine.end_try()
            del waiting[:size]
        assert crashes <= 11

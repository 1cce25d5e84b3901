"""Many workers, dead ones, frozen ones, and entries that kill them."""

import sys
import time

import pytest
from redis.exceptions import ResponseError
from servers import wait_for
from support import HAM, SAMPLE, SPAM, labelled

from smsfilter.producer import Message
from smsfilter.store.snapshots import ROUTINE, list_snapshots
from smsfilter.worker.ingest.inbox import Inbox, parse_batch
from smsfilter.worker.ingest.pipeline import Pipeline, TakenOverError
from smsfilter.worker.learning.log_reader import caught_up
from smsfilter.worker.quarantine import Quarantine
from smsfilter.worker.snapshots.writer import save_now


def poisoned(how):
    """A worker in which cleaning one text goes wrong in this way."""
    return (
        sys.executable,
        "-c",
        "import os; from smsfilter.worker.model import model; from smsfilter.cli.main import main\n"
        "clean = model.clean\n"
        f"model.clean = lambda texts: {how} if 'poison' in texts else clean(texts)\n"
        "main()",
    )


def test_workers_that_come_and_go_share_the_work_and_reach_one_model(site):
    workers = [site.worker("--batch-size", "5").until_ready() for _ in range(2)]
    site.client.send_many(labelled(SAMPLE * 3))
    workers.append(site.worker())
    workers.pop(0).stop()
    site.client.send_many(labelled(SAMPLE, "more"))
    site.settle()
    wait_for(lambda: site.metrics().workers == 2)
    since = site.metrics().updated_at
    wait_for(lambda: site.metrics().updated_at > since + 1500)
    assert site.run("health").stdout.count("-") >= 4

    assert [worker.stop() for worker in workers] == [0, 0]
    assert {worker.events("stopped")[0]["checksum"] for worker in workers} == {
        site.model().checksum()
    }
    assert (
        len(set(site.verdict_ids()))
        == len(site.verdict_ids())
        == site.metrics().learned
        == 4 * len(SAMPLE)
    )
    site.run("health", status=1)


def test_drain_waits_for_a_dead_workers_entries(taught):
    taught.client.send(HAM, id="a")
    taught.redis.xreadgroup("workers", "dead", {"{sms}:in": ">"})
    taught.drain(takeover_s=2)
    assert taught.client.verdict("a")
    assert "dead" not in [
        found["name"] for found in taught.redis.xinfo_consumers("{sms}:in", "workers")
    ]


def test_a_worker_that_wakes_late_writes_nothing(taught):
    store = taught.store()
    taught.client.send_many([Message(HAM, "a"), Message(SPAM, "b", label="spam")])
    taught.add(label="?")
    batch, frozen = (
        parse_batch(Inbox(store, "frozen").read(None)),
        Pipeline(store, "frozen", caught_up(store)),
    )
    taught.client.send(HAM, id="c")
    taught.drain(takeover_s=1)
    before = taught.redis.hgetall("{sms}:metrics")
    with pytest.raises((TakenOverError, ResponseError), match=r"^(FORKED.*)?$"):
        frozen.process(batch)
    with pytest.raises(TakenOverError):
        Pipeline(store, "frozen", caught_up(store)).process(batch)
    assert taught.redis.hgetall("{sms}:metrics") == before
    assert (before["dead"], before["duplicates"]) == ("1", "0")


def test_unpublished_lessons_are_backlog_and_no_snapshot_passes_them(taught):
    store = taught.store()
    taught.client.send(SPAM, id="a", label="spam")
    silent = caught_up(store)  # It publishes nothing, like a worker that dies after its commit.
    Pipeline(store, "w", silent).process(parse_batch(Inbox(store, "w").read(None)))
    assert (taught.metrics().backlog, taught.client.verdict("a")) == (1, None)
    with pytest.raises(ResponseError, match="FORKED"):
        save_now(store, silent.to_snapshot(), silent.cursor, ROUTINE)
    taught.drain()
    assert taught.client.verdict("a").model == len(SAMPLE)


@pytest.mark.parametrize("label", [None, "spam"])
@pytest.mark.parametrize("how", ["os._exit(9)", "1 / 0"])
def test_an_entry_that_keeps_crashing_workers_is_dead_lettered_alone(taught, how, label):
    taught.client.send_many(
        Message(text, text, label=label) for text in ("before", "poison", "after")
    )
    statuses = []
    while 0 not in statuses:
        statuses.append(taught.worker("--drain", command=poisoned(how)).process.wait(120))
        assert len(statuses) <= 5
    [letter] = taught.entries("dead")
    assert (letter["text"], letter["reason"]) == ("poison", "it crashed a worker 3 times")
    assert taught.verdict_ids()[len(SAMPLE) :] == ["before", "after"]

    if label:  # A replay from the snapshot before must honour the skip too.
        taught.redis.hdel("{sms}:snapshots", list_snapshots(taught.store())[0].name)
    assert taught.model().lessons == len(SAMPLE) + 2 * bool(label)
    taught.run("dead", "requeue")
    taught.drain()
    assert taught.client.verdict("poison")


def test_trying_a_suspect_again_after_an_outage_is_no_crash(site):
    suspects = Quarantine(site.store())
    for _ in range(5):
        assert suspects.may_try("entry 1-0")
        time.sleep(0.45)


def test_a_worker_with_other_model_settings_stops_and_says_how_to_switch(taught):
    refusal = taught.run("worker", "--drain", "--model", "multinomial", status=1).stderr
    assert "`smsfilter model rebuild --model multinomial`" in refusal
    taught.run("model", "rebuild", "--model", "multinomial")
    taught.run("worker", "--drain", "--model", "multinomial")
    assert (taught.model().settings.model, taught.model().lessons) == ("multinomial", len(SAMPLE))


def test_an_entry_that_was_counted_as_lost_gets_no_verdict_as_well(taught):
    store = taught.store()
    taught.client.send_many(Message(HAM, name) for name in "abc")
    batch = parse_batch(Inbox(store, "one").read(None))
    taught.redis.xdel("{sms}:in", batch.entries[1].entry_id)
    Inbox(store, "other").take_over(30)
    with pytest.raises(TakenOverError):
        Pipeline(store, "one", caught_up(store)).process(batch)
    taught.drain(takeover_s=1)
    assert (taught.verdict_ids()[len(SAMPLE) :], taught.metrics().lost) == (["a", "c"], 1)

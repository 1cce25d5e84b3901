"""Who takes whose entries, and when."""

import signal
import time

import pytest
from redis.exceptions import ResponseError
from servers import wait_for
from support import HAM, SAMPLE, SPAM

from smsfilter.producer import Message
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.ingest.committer import ConflictError
from smsfilter.worker.ingest.inbox import Inbox
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import caught_up


def holders(site):
    return {
        c["name"]: c["pending"] for c in site.redis.xpending("{sms}:in", "workers")["consumers"]
    }


def frozen_with_an_entry(site, **settings):
    """Return a live worker that holds the message "a", and its name."""
    worker = site.worker(**settings).until_ready()
    name = worker.events("ready")[0]["worker"]
    worker.process.send_signal(signal.SIGSTOP)
    site.client.send(HAM, id="a")
    site.redis.xreadgroup("workers", name, {"{sms}:in": ">"})  # Unless it was waiting, and got it.
    return worker, name


def test_a_live_worker_keeps_its_entries_and_loses_them_as_soon_as_it_dies(taught):
    busy, name = frozen_with_an_entry(taught)
    other = taught.worker(takeover_s=600).until_ready()
    taught.redis.zrem("{sms}:workers", name)  # As after ten silent seconds.
    assert taught.client.classify(SPAM).verdict == "spam"
    time.sleep(2.5)
    assert holders(taught) == {name: 1}

    busy.kill()
    assert taught.client.wait("a", timeout=60).verdict == "ham"
    assert other.events("took over")[0]["entries"] == 1


def test_a_frozen_worker_loses_its_entries_after_takeover_s(taught):
    frozen_with_an_entry(taught)
    taught.drain(takeover_s=1)
    assert taught.client.verdict("a")


@pytest.mark.parametrize("rule", ["resetchannels", "-@pubsub"])
@pytest.mark.slow
def test_where_subscribing_is_forbidden_a_worker_is_gone_once_it_is_silent(taught, rule):
    taught.redis.execute_command("ACL", "SETUSER", "default", rule)
    _, name = frozen_with_an_entry(taught)
    other = Inbox(taught.store(), "other")
    other.take_over(600)
    assert holders(taught) == {name: 1}
    taught.redis.zadd("{sms}:workers", {name: 0})
    other.take_over(600)
    assert holders(taught) == {"other": 1}


def test_a_worker_whose_subscription_is_cut_makes_another(taught):
    name = taught.worker().until_ready().events("ready")[0]["worker"]
    assert taught.redis.client_kill_filter(_type="pubsub") == 1
    assert wait_for(lambda: taught.redis.pubsub_channels()) == [f"{{sms}}:workers:{name}"]


@pytest.mark.parametrize("label", [None, "ham"])
def test_a_dead_workers_batch_is_finished_as_a_batch(taught, label):
    taught.client.send_many(Message(f"{HAM} {n}", label=label) for n in range(1024))
    taught.hold("dead")
    before = taught.script_calls()
    taught.drain(takeover_s=600)
    assert taught.metrics().scored == len(SAMPLE) + 1024
    assert taught.script_calls() - before < 60
    assert "dead" not in [c["name"] for c in taught.redis.xinfo_consumers("{sms}:in", "workers")]
    assert not taught.redis.exists("{sms}:attempts")


def test_a_worker_finds_its_own_entries_if_it_never_got_the_reply(taught):
    name = taught.worker(takeover_s=1).until_ready().events("ready")[0]["worker"]
    with taught.redis.pipeline() as both:
        both.xadd("{sms}:in", {"id": "a", "text": HAM})
        both.xreadgroup("workers", name, {"{sms}:in": ">"})
        both.execute()
    assert taught.client.wait("a", timeout=60).verdict == "ham"


def test_a_worker_that_wakes_late_writes_nothing(taught):
    store = taught.store()
    taught.client.send_many([Message(HAM, "a"), Message(SPAM, "b", label="spam")])
    taught.add(label="?")
    batch, frozen = taught.hold("frozen"), Pipeline(store, "frozen", caught_up(store))
    taught.client.send(HAM, id="c")
    taught.drain()
    before = taught.redis.hgetall("{sms}:metrics")
    with pytest.raises((ConflictError, ResponseError), match=r"^FORKED|taken over"):
        frozen.process(Batch.of(batch))
    with pytest.raises(ConflictError, match="taken over"):
        Pipeline(store, "frozen", caught_up(store)).process(Batch.of(batch))
    assert taught.redis.hgetall("{sms}:metrics") == before
    assert (before["dead"], before["duplicates"]) == ("1", "0")


def test_an_entry_that_was_counted_as_lost_gets_no_verdict_as_well(taught):
    store = taught.store()
    taught.client.send_many(Message(HAM, name) for name in "abc")
    batch = taught.hold("one")
    taught.redis.xdel("{sms}:in", batch[1].entry_id)
    Inbox(store, "other").take_over(30)
    with pytest.raises(ConflictError):
        Pipeline(store, "one", caught_up(store)).process(Batch.of(batch))
    taught.drain()
    assert (taught.verdict_ids()[len(SAMPLE) :], taught.metrics().lost) == (["a", "c"], 1)

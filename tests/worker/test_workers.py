"""Several workers on one namespace."""

import pytest
from redis.exceptions import ResponseError
from servers import wait_for
from support import HAM, SAMPLE, SPAM, labelled

from smsfilter.producer import Message
from smsfilter.store.learning.lessons import Lessons
from smsfilter.store.learning.snapshots import ROUTINE
from smsfilter.store.messages.records import RecordSet
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.ingest.committer import Committer
from smsfilter.worker.ingest.part import plan_part
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import caught_up
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.snapshots.writer import save_now


@pytest.mark.slow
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


def commit_labels_and_die(site, consumer):
    """Return the reader of a worker that got no further than its first commit."""
    store, batch = site.store(), site.hold(consumer)
    reader, records = caught_up(store), RecordSet(store, [entry.id for entry in batch])
    committer = Committer(store, consumer, reader, PolicyReader(store))
    committer.commit_labels(
        plan_part(Batch.of(batch), records.by_id, reader.replica.lineage, {}), records
    )
    committer.wait()
    reader.catch_up()
    return reader


def test_a_death_between_the_two_commits_loses_no_verdict_and_doubles_none(taught):
    taught.client.send_many(
        [
            *(Message(f"{HAM} {name}", name) for name in ("plain", "labelled", "forgotten")),
            Message(id="labelled", label="spam"),
            Message(id="forgotten", label="forget"),
            Message(f"{HAM} plain", "plain"),
            Message(SPAM, "plain"),
        ]
    )
    before = taught.metrics()
    commit_labels_and_die(taught, "dead")
    assert taught.verdict_ids()[len(SAMPLE) :] == []
    taught.drain()
    assert sorted(taught.verdict_ids()[len(SAMPLE) :]) == ["forgotten", "labelled", "plain"]
    assert taught.client.verdict("forgotten")
    assert taught.record("labelled")["taught_at"] == int(
        taught.redis.hget("{sms}:log:state", "head")
    )
    assert "text" not in taught.record("forgotten")
    after = taught.metrics()
    assert (after.duplicates, after.dead, after.fn - before.fn) == (1, 1, 1)


def test_a_worker_that_is_overtaken_at_both_commits_still_writes_each_thing_once(taught):
    """Another worker appends just before this one does, and later publishes this one's entry."""
    store = taught.store()
    taught.client.send_many([Message(HAM, "before"), Message(SPAM, "a", label="spam"), HAM])
    batch, reader = taught.hold("slow"), caught_up(store)
    records = RecordSet(store, [entry.id for entry in batch])
    part = plan_part(Batch.of(batch), records.by_id, reader.replica.lineage, {})
    taught.client.send(HAM, id="b", label="ham")
    quick = Pipeline(store, "quick", caught_up(store))
    quick.process(Batch.of(taught.hold("quick")))

    committer = Committer(store, "slow", reader, PolicyReader(store))
    committer.commit_labels(part, records)
    entry = committer.next_appended(Lessons(part.policy, part.plan.logged_steps()))
    reader.catch_up(entry.position - 1)
    own, outcome = reader.apply(entry, part.steps)
    quick.catch_up()
    committer.commit_verdicts(own, records, outcome, part, is_last=True)
    committer.wait()

    assert taught.verdict_ids()[len(SAMPLE) :] == ["b", "a", "before", batch[-1].id]
    assert taught.record("a")["taught_at"] == taught.record("b")["taught_at"] + 1 == entry.position
    metrics = taught.metrics()
    assert (metrics.scored, metrics.learned) == (len(SAMPLE) + 4, len(SAMPLE) + 2)
    assert metrics.backlog == 0


def test_unpublished_lessons_are_backlog_and_no_snapshot_passes_them(taught):
    store = taught.store()
    taught.client.send(SPAM, id="a", label="spam")
    silent = commit_labels_and_die(taught, "w")
    assert (taught.metrics().backlog, taught.client.verdict("a")) == (1, None)
    with pytest.raises(ResponseError, match="FORKED"):
        save_now(store, silent.to_snapshot(), silent.cursor, ROUTINE)
    taught.drain()
    assert taught.client.verdict("a").model == len(SAMPLE)


def test_a_worker_with_other_model_settings_stops_and_says_how_to_switch(taught):
    refusal = taught.run("worker", "--drain", "--model", "multinomial", status=1).stderr
    assert "`smsfilter model rebuild --model multinomial`" in refusal
    taught.run("model", "rebuild", "--model", "multinomial")
    taught.run("worker", "--drain", "--model", "multinomial")
    assert (taught.model().settings.model, taught.model().lessons) == ("multinomial", len(SAMPLE))

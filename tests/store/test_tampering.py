"""Entries that someone else drops from the group, or from the stream."""

import pytest
from servers import wait_for
from support import HAM, SAMPLE

from smsfilter.producer import Message
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import caught_up


def send(site, count, prefix="m"):
    site.client.send_many(
        Message(HAM, f"{prefix}{n}", label="ham" if n % 3 else None) for n in range(count)
    )


def books(site):
    metrics = site.metrics()
    return metrics.scored - len(SAMPLE), metrics.lost, metrics.duplicates, metrics.backlog


@pytest.mark.parametrize("has_another_group", [False, True])
def test_the_entries_of_a_deleted_consumer_are_processed(taught, has_another_group):
    if has_another_group:
        taught.redis.xgroup_create("{sms}:in", "archive", "0")
    store = taught.store()
    for name in ("deleted", "fine", "also deleted"):
        send(taught, 100, name)
        batch = taught.hold(name)
        if name == "fine":
            Pipeline(store, name, caught_up(store)).process(Batch.of(batch))
        else:
            taught.redis.xgroup_delconsumer("{sms}:in", "workers", name)
    assert taught.metrics().backlog
    taught.drain()
    assert books(taught) == (300, 0, 0, 0)
    assert taught.redis.xlen("{sms}:in") == 300 * has_another_group
    assert not taught.redis.exists("{sms}:in:finished")


def test_entries_that_the_group_is_moved_past_are_processed(taught):
    send(taught, 100)
    taught.redis.xgroup_setid("{sms}:in", "workers", "$")
    taught.drain()
    assert books(taught) == (100, 0, 0, 0)


@pytest.mark.parametrize("is_first_run", [False, True])
def test_entries_that_maxlen_trims_are_counted(site, is_first_run):
    if not is_first_run:
        site.teach_sample()
    for number in range(100):
        site.redis.xadd("{sms}:in", {"text": HAM, "id": number}, maxlen=30, approximate=False)
    for _ in range(2):
        site.drain()
        assert site.metrics().lost == 70
    assert site.verdict_ids()[-30:] == [str(number) for number in range(70, 100)]


def test_dropped_and_then_trimmed(taught):
    send(taught, 100)
    taught.hold("deleted")
    taught.redis.xgroup_delconsumer("{sms}:in", "workers", "deleted")
    taught.redis.xtrim("{sms}:in", 40, approximate=False)
    taught.drain()
    assert books(taught) == (40, 60, 0, 0)


def test_trimming_what_is_finished_loses_nothing(taught):
    taught.redis.xgroup_create("{sms}:in", "archive", "0")
    send(taught, 100)
    taught.drain()
    taught.redis.xtrim("{sms}:in", 10, approximate=False)
    taught.drain()
    assert books(taught) == (100, 0, 0, 0)


def test_under_running_workers_every_entry_is_scored_or_counted(taught):
    workers = [taught.worker("--batch-size", "50") for _ in range(2)]
    for worker in workers:
        worker.until_ready()
    for round_ in range(30):
        send(taught, 300, f"{round_}-")
        if round_ % 3:
            name = workers[round_ % 2].events("ready")[0]["worker"]
            taught.redis.xgroup_delconsumer("{sms}:in", "workers", name)
        else:
            taught.redis.xtrim("{sms}:in", 150, approximate=False)
    wait_for(lambda: sum(books(taught)[:2]) >= 9000 and not books(taught)[3])
    for worker in workers:
        worker.stop()
    taught.drain()
    scored, lost, duplicates, _ = books(taught)
    assert (scored + lost, duplicates) == (9000, 0)
    assert lost


def test_entries_that_are_trimmed_while_the_group_is_gone_are_counted(taught):
    send(taught, 10)
    taught.redis.xgroup_destroy("{sms}:in", "workers")
    taught.redis.xtrim("{sms}:in", 4, approximate=False)
    taught.drain()
    assert books(taught) == (4, 6, 0, 0)

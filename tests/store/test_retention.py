import time

import pytest
from support import HAM, SAMPLE, labelled

from smsfilter.producer import BackloggedError, Client, Message
from smsfilter.store.messages.records import newest_ids, pages_back
from smsfilter.worker.ingest.inbox import Inbox


def send(site, count, prefix="m"):
    site.client.send_many(Message(HAM, f"{prefix}{n}") for n in range(count))


def test_only_the_newest_records_and_their_verdicts_are_kept(site):
    send(site, 300)
    site.drain(retention_messages=50)
    time.sleep(0.01)
    send(site, 50, "new")
    site.drain(retention_messages=50)
    assert (
        sorted(site.redis.hkeys("{sms}:records"))
        == sorted(site.verdict_ids())
        == sorted(f"new{n}" for n in range(50))
    )
    assert site.redis.xlen("{sms}:in") == 0


def test_an_old_record_expires_and_its_id_is_then_new(site):
    for _ in range(2):
        site.client.send(HAM, id="a", label="ham")
        site.drain()
        time.sleep(0.02)
        site.drain(retention_s=0.01)
        assert (site.record("a"), site.verdict_ids()) == (None, [])
    assert (site.metrics().scored, site.metrics().duplicates) == (2, 0)


def test_verdicts_stay_until_every_group_has_acknowledged_them(site):
    site.redis.xgroup_create("{sms}:verdicts", "gateway", "0", mkstream=True)
    send(site, 100)
    site.drain()
    [(_, read)] = site.redis.xreadgroup("gateway", "one", {"{sms}:verdicts": ">"}, count=60)
    site.redis.xack("{sms}:verdicts", "gateway", *(entry_id for entry_id, _ in read[:40]))
    site.drain(retention_s=0.001)
    assert site.verdict_ids() == [f"m{n}" for n in range(40, 100)]


def test_input_stays_until_another_group_has_read_it(site):
    site.redis.xgroup_create("{sms}:in", "archive", "0", mkstream=True)
    send(site, 10)
    site.drain()
    assert (site.redis.xlen("{sms}:in"), site.metrics().backlog) == (10, 0)


def test_a_producer_stops_at_the_limit_and_names_the_group_that_is_behind(site):
    site.redis.xgroup_create("{sms}:verdicts", "gateway", "0", mkstream=True)
    with Client(site.url, max_backlog=100, send_timeout_s=0.05) as client:
        with pytest.raises(BackloggedError, match=r"'workers' is behind on .sms.:in"):
            client.send_many([HAM] * 150)
        assert site.metrics().backlog == 100
        site.drain()
        with pytest.raises(BackloggedError, match=r"'gateway' is behind on .sms.:verdicts"):
            client.send(HAM)


def test_a_producer_waits_for_a_worker_to_make_room(site):
    site.worker()
    with Client(site.url, max_backlog=20, send_timeout_s=90) as client:
        client.send_many(labelled(SAMPLE))
    site.settle()
    assert site.metrics().learned == len(SAMPLE)


def test_the_backlog_is_right_when_redis_does_not_know_the_lag(taught):
    send(taught, 10)
    taught.redis.xdel("{sms}:in", taught.redis.xrange("{sms}:in")[5][0])
    assert taught.metrics().backlog == 9
    taught.drain()
    assert taught.metrics().backlog == 0


def test_dead_letters_are_capped(site):
    for n in range(10):
        site.add(id=n)
    site.drain(max_dead_letters=3)
    assert ([letter["id"] for letter in site.entries("dead")], site.metrics().dead) == (
        ["7", "8", "9"],
        10,
    )


def test_a_huge_dead_letter_is_cut_and_says_so(site):
    site.add(text="x" * 5_000_000, id="big")
    site.drain()
    [letter] = site.entries("dead")
    assert (len(letter["text"]), letter["id"], letter["truncated"]) == (128 * 1024, "big", "1")


def test_dead_letters_are_bounded_in_bytes(site):
    for n in range(300):
        site.add(id=n, text="x" * 150_000)
    site.drain()
    kept = site.entries("dead")
    assert 28e6 < sum(len(letter["text"]) for letter in kept) <= 32e6
    assert (kept[-1]["id"], site.metrics().dead) == ("299", 300)


def test_the_backlog_and_the_records_are_bounded_in_bytes(site):
    long = "word " * 3000
    with Client(site.url, max_backlog_bytes=2**21, send_timeout_s=0) as client:
        for _ in range(3):
            with pytest.raises(BackloggedError, match=r"max_backlog_bytes .* 'workers'"):
                client.send_many([long] * 200)
            assert site.metrics().backlog == 2**21 // len(long) + 1
            site.drain(retention_bytes=3 * 2**20)
    assert 2**21 < sum(map(len, site.redis.hvals("{sms}:records"))) <= 3 * 2**20
    assert site.metrics().label_horizon_s < 3600


def test_a_batch_is_bounded_in_bytes(site):
    site.drain()
    site.client.send_many([HAM] * 1344 + ["word " * 3000] * 1200)
    inbox = Inbox(site.store(), "one")
    sizes = [*iter(lambda: len(inbox.read_new(None)), 0)]
    assert sizes[:3] == [64, 256, 1024]
    assert (max(sizes[3:]), sum(sizes[3:])) == (69, 1200)


def test_long_lessons_bring_the_next_snapshot_forward(site):
    site.client.send_many(Message("word " * 3000, label="ham") for _ in range(600))
    site.drain(snapshot_lessons=3000)
    log = site.store().redis.xrange("{sms}:log")
    assert sum(len(entry[b"content"]) for _, entry in log) < 6e6


def test_records_that_expire_in_mid_batch_change_no_score(site):
    send(site, 2000, "old")
    site.drain(retention_messages=2000)
    site.client.send_many(
        Message(id="old5", label="ham")
        if n == 900
        else Message(HAM, label="ham" if n % 2 else None)
        for n in range(1300)
    )
    site.drain()
    models = [int(verdict["model"]) for verdict in site.entries("verdicts")[-1299:]]
    assert models[:900] == [n // 2 for n in range(900)]


@pytest.mark.parametrize("stream", ["verdicts", "in"])
def test_a_group_that_stops_reading_is_named_long_before_it_stops_producers(taught, stream):
    taught.redis.xgroup_create(f"{{sms}}:{stream}", "the gateway", "$")
    assert (taught.metrics().unread, taught.metrics().groups) == (0, ())
    time.sleep(0.01)
    send(taught, 15)
    taught.worker().until_ready()
    taught.settle()
    [group] = taught.metrics().groups
    assert (group.name, group.unread, group.is_stalled) == ("the gateway", 15, False)
    for command in ("metrics", "health"):
        shown = " ".join(taught.run(command, max_backlog=150).stdout.split())
        assert f"the gateway is 15 entries behind on {{sms}}:{stream}" in shown
        assert "stops all producers" in shown


def test_a_group_created_at_the_end_is_behind_only_by_what_came_since(site):
    send(site, 3000, "old")
    site.drain()
    site.redis.xgroup_create("{sms}:verdicts", "gateway", "$")
    with Client(site.url, max_backlog=100, send_timeout_s=0) as client:
        for sent in (1, 2, 3):
            client.send(HAM)
            site.drain()
            assert site.metrics().unread == sent


def record_bytes(site):
    return sum(map(len, site.redis.hvals("{sms}:records")))


@pytest.mark.parametrize("first", ["label", "report", "forwarded text"])
def test_retention_bytes_is_kept_when_something_comes_before_the_messages(site, first):
    ids = [f"m{n}" for n in range(600)]
    for name in ids:
        reporter = {} if first == "label" else {"reporter": "1"}
        site.add(id=name, label="ham", **reporter, text=HAM if first == "forwarded text" else "")
    site.drain(retention_bytes=2**20)
    site.client.send_many(Message("word " * 1000, name) for name in ids)
    site.drain()
    assert site.metrics().scored == 600
    assert 0 < record_bytes(site) <= 2**20


def test_retention_bytes_counts_what_records_gain_later(site):
    site.client.send_many(Message(HAM, f"m{n}") for n in range(200))
    site.drain(retention_bytes=2**20)
    for n in range(200 * 15):
        site.add(id=f"m{n // 15}", label="ham", reporter=f"{n:500}")
    site.drain()
    assert record_bytes(site) <= 2**20


@pytest.mark.parametrize("label", [None, "ham"])
@pytest.mark.parametrize("in_one_batch", [False, True])
def test_a_message_that_takes_a_reports_id_is_kept_and_listed_as_any_other(
    site, in_one_batch, label
):
    site.add(id="a", text="a forwarded text", label="spam", reporter="1")
    send(site, 5, "before")
    if not in_one_batch:
        site.drain()
    site.client.send(HAM, id="a", label=label)
    site.drain(retention_messages=10)
    listed = [name for page in pages_back(site.store()) for name in page.ids if name]
    assert listed == newest_ids(site.store(), count=10) == site.verdict_ids()

    send(site, 9, "after")
    site.drain()
    site.client.send(HAM, id="a", label=label)
    site.drain()
    assert (site.metrics().scored, site.metrics().duplicates) == (15, 1)

    send(site, 1, "last")
    site.drain()
    assert (site.record("a"), site.redis.exists("{sms}:records:order:reindexed")) == (None, 0)

import time

import pytest
from support import HAM, SAMPLE, labelled

from smsfilter.producer import BackloggedError, Client, Message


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

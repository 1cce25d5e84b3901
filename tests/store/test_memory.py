"""A Redis with `maxmemory`, and default settings."""

from contextlib import suppress

import pytest
from redis.exceptions import OutOfMemoryError
from servers import wait_for
from support import HAM, SPAM, Site

from smsfilter.producer import Client, Message, RedisUnavailableError
from smsfilter.store.learning.snapshots import ROUTINE, Manifest, worth_keeping
from smsfilter.store.server.memory import sure_record_bytes

MB = 2**20
LONG = "word " * 400


def limit_memory(site, free_mb):
    site.redis.config_set("maxmemory", site.redis.info("memory")["used_memory"] + free_mb * MB)


def send(site, count, prefix="m"):
    site.client.send_many(Message(LONG, f"{prefix}{n}") for n in range(count))


def records(site):
    return site.redis.hlen("{sms}:records")


def overfill(site):
    """Let another application's keys take more than the server has."""
    site.redis.config_set("maxmemory", 0)
    site.redis.setrange("theirs", 30 * MB, "x")
    site.redis.config_set("maxmemory", 25 * MB)


@pytest.fixture
def blind(taught, cleanup):
    """The same site, for a user who may not run INFO."""
    taught.redis.execute_command("ACL SETUSER blind on >secret ~* &* +@all -info")
    url = taught.url.replace("//", "//blind:secret@")
    return Site(url, taught.redis, taught.folder, cleanup)


def test_filtering_goes_on_through_several_times_the_memory(taught):
    limit_memory(taught, 16)
    worker = taught.worker().until_ready()
    for round_ in range(80):
        send(taught, 250, f"r{round_}-")
        assert taught.client.classify(SPAM, timeout=60).verdict == "spam"
    assert "errorstat_OOM" not in taught.redis.info("errorstats")
    assert 2000 < records(taught) < 8000
    wait_for(lambda: worker.events("retention is shortened"))
    metrics = taught.metrics()
    assert (metrics.retention_shortened, metrics.memory_full) == (1, 0)
    assert metrics.label_horizon_s < 3600
    http = taught.serve()
    for shown in (taught.run("health").stdout, taught.run("metrics").stdout, http.get("/").text):
        assert "Retention is shortened" in shown
    assert http.get("/readyz").status_code == 200

    taught.redis.config_set("maxmemory", 0)
    wait_for(lambda: worker.events("retention is no longer"))


def test_a_server_that_is_already_far_over_its_limit_is_brought_within_it(site):
    send(site, 12_000)
    site.drain()
    limit_memory(site, -15)
    assert site.metrics().out_of_memory.cause == "retention"
    site.drain()
    assert site.metrics().out_of_memory is None
    assert site.record("m11999")
    assert MB < sure_record_bytes(site.store()) < len(LONG) * records(site)
    site.client.send(HAM)


def test_when_other_keys_fill_the_server_the_records_stay_and_everything_says_why(taught):
    send(taught, 2000)
    taught.drain()
    kept, http = records(taught), taught.serve()
    overfill(taught)
    worker = taught.worker().until_ready()
    [event] = wait_for(lambda: worker.events("Redis is out of memory"))
    ready = http.get("/readyz")
    assert ready.status_code == 503
    health, metrics = taught.run("health", status=1).stderr, taught.run("metrics").stdout
    for shown in (event["cause"], ready.text, health, metrics, http.get("/").text):
        assert "Other data has filled it" in " ".join(shown.split())
    assert 'smsfilter_out_of_memory{cause="others"} 1.0' in http.get("/metrics").text
    assert http.get("/v1/metrics").json()["out_of_memory"]["cause"] == "others"
    assert records(taught) == kept

    taught.redis.delete("theirs")
    assert http.get("/readyz").status_code == 200
    wait_for(lambda: worker.events("Redis has room again"))


@pytest.mark.parametrize("user", ["taught", "blind"])
@pytest.mark.parametrize("cause", ["backlog", "unread"])
def test_waiting_entries_that_fill_the_server_are_named(request, user, cause):
    site = request.getfixturevalue(user)
    if cause == "unread":
        site.redis.xgroup_create("{sms}:in", "archive", "$")
    send(site, 3000)
    if cause == "unread":
        site.drain()
    limit_memory(site, -1)
    why = site.metrics().out_of_memory
    assert (why.cause, "archive" in why.description) == (cause, cause == "unread")


def test_a_backlog_that_fills_the_server_is_worked_off(taught):
    limit_memory(taught, 12)
    with Client(taught.url, send_timeout_s=0) as client, pytest.raises(RedisUnavailableError):
        client.send_many([LONG] * 10_000)
    assert taught.metrics().out_of_memory.cause == "backlog"
    taught.drain()
    assert (taught.metrics().out_of_memory, taught.metrics().backlog) == (None, 0)


def test_keys_that_redis_can_evict_cost_no_records(taught):
    send(taught, 2000)
    taught.drain()
    kept = records(taught)
    taught.redis.config_set("maxmemory-policy", "volatile-lru")
    limit_memory(taught, 20)
    with suppress(OutOfMemoryError):
        for n in range(600):
            taught.redis.set(f"cached{n}", "x" * 50_000, ex=3600)
    taught.drain()
    assert (records(taught), taught.metrics().memory_full) == (kept, 0)


def test_without_info_a_refusal_shows_the_limit(blind):
    limit_memory(blind, 12)
    blind.worker().until_ready()
    for round_ in range(50):
        send(blind, 250, f"r{round_}-")
        assert blind.client.classify(SPAM, timeout=60).verdict == "spam"
    assert blind.metrics().retention_shortened
    assert 1500 < records(blind) < 6000


def test_without_info_a_full_server_is_reported_and_not_emptied(blind):
    send(blind, 3000)
    blind.drain()
    kept = records(blind)
    overfill(blind)
    for _ in range(4):
        blind.drain()
    assert blind.metrics().out_of_memory.cause == "unknown"
    assert kept / 3 < records(blind) < kept


def test_what_grows_beside_the_records_is_kept_to_its_share(site):
    site.redis.hset("{sms}:rows", mapping={f"{n:040}": f"{n:024}" for n in range(60_000)})
    for n in range(40):
        site.add(id=n, text="x" * 100_000)
    site.drain()
    limit_memory(site, 0)
    site.drain()
    assert site.redis.hlen("{sms}:rows") == 0
    assert 0 < site.redis.xlen("{sms}:dead") < 15
    site.client.send(HAM)


def test_short_memory_keeps_the_snapshots_that_workers_and_a_rollback_need():
    reasons = [ROUTINE, ROUTINE, ROUTINE, "before a reset", "before an import"]
    manifests = [
        Manifest(f"s{n}", 10**6 - 86_400 * n, reason, 1, MB, "", 10 - n)
        for n, reason in enumerate(reasons)
    ]
    assert worth_keeping(manifests, 5 * MB) == {"s0", "s1", "s2", "s3", "s4"}
    assert worth_keeping(manifests, MB) == {"s0", "s1", "s3"}

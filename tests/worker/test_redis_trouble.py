"""One worker, never restarted, and a Redis that misbehaves."""

import contextlib
import socket
import time
from itertools import count
from threading import Thread

import pytest
from servers import free_port, wait_for
from support import HAM, SAMPLE, SPAM, labelled

from smsfilter.producer import Client, Message, RedisUnavailableError


def commands_run(site):
    return site.redis.info("stats")["total_commands_processed"]


def test_a_worker_waits_for_redis_and_outlives_its_death(server, taught):
    server.kill()
    worker = taught.worker()
    wait_for(lambda: worker.events("interrupted"))
    time.sleep(1)
    assert len(worker.events("interrupted")) == 1
    server.start()
    worker.until_ready()

    taught.client.send_many(labelled(SAMPLE * 4))
    server.kill()
    server.start()
    assert taught.client.classify(SPAM, timeout=60).verdict == "spam"
    taught.settle()
    assert len(taught.verdict_ids()) - 1 == taught.metrics().learned == 5 * len(SAMPLE)


@pytest.mark.slow
def test_drain_gives_up_on_a_server_that_never_answers(site):
    done = site.run("worker", "--drain", status=1, redis_url=f"redis://127.0.0.1:{free_port()}")
    assert done.stderr.splitlines()[-1].startswith("smsfilter: cannot reach Redis")


@pytest.mark.parametrize(
    "command",
    [
        "DEL {sms}:in",
        "XGROUP DESTROY {sms}:in workers",
        "DEL {sms}:verdicts {sms}:metrics",
        "DEL {sms}:log",
        "DEL {sms}:log:state",
        "SCRIPT FLUSH",
    ],
)
@pytest.mark.slow
def test_it_recovers_from_a_deletion_with_its_model(taught, command):
    worker = taught.worker().until_ready()
    taught.redis.execute_command(*command.split())
    wait_for(lambda: taught.metrics().ready)
    taught.client.send(SPAM, id="a", label="spam")
    assert taught.client.wait("a", timeout=60).model == len(SAMPLE)
    before = commands_run(taught)
    time.sleep(1)
    assert commands_run(taught) - before < 500
    assert len(worker.events("interrupted")) <= 2
    assert worker.stop() == 0
    assert taught.model().lessons == len(SAMPLE) + 1


def test_after_a_flush_it_reloads_and_does_not_fork(taught):
    worker = taught.worker().until_ready()
    taught.redis.flushall()
    taught.client.send_many(labelled(SAMPLE[:50]))
    wait_for(lambda: taught.metrics().learned == 50)
    worker.stop()
    assert any("reloading" in event["cause"] for event in worker.events("interrupted"))
    assert worker.events("stopped")[0]["checksum"] == taught.model().checksum()
    assert taught.model().lessons == 50


def test_a_pending_entry_that_someone_trimmed_is_counted_as_lost(taught):
    taught.client.send_many([Message(HAM, "gone"), Message(HAM, "kept")])
    taught.redis.xreadgroup("workers", "dead", {"{sms}:in": ">"})
    taught.redis.xtrim("{sms}:in", 1, approximate=False)
    taught.drain(takeover_s=1)
    assert taught.verdict_ids()[len(SAMPLE) :] == ["kept"]
    assert taught.metrics().lost == 1
    assert taught.entries("dead")[0]["reason"].startswith("lost")


def test_at_maxmemory_producers_are_refused_and_workers_free_it(site):
    site.client.send_many(f"{HAM} {n} " * 200 for n in range(4000))
    site.redis.config_set("maxmemory", 20_000_000)  # Redis 8 counts some MB of Lua's garbage too.
    with (
        Client(site.url, send_timeout_s=0.1) as client,
        pytest.raises(RedisUnavailableError, match="memory"),
    ):
        client.send(HAM)
    site.drain(retention_messages=10)
    assert site.metrics().scored == 4000
    site.client.send(HAM)


def forward_and_lose_replies(listener, port, lost):
    """Now and then a command reaches Redis, but its caller only sees the connection close."""
    replies = count(1)

    def pump(source, target, is_reply):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                if is_reply and next(replies) % 41 == 0:  # To reconnect takes about 20 replies.
                    lost.append(data)
                    break
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()

    with contextlib.suppress(OSError):
        while True:
            caller, redis = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for ends in ((caller, redis, False), (redis, caller, True)):
                Thread(target=pump, args=ends, daemon=True).start()


@pytest.mark.slow
def test_lost_replies_lose_nothing_and_double_nothing(server, site, cleanup):
    listener, lost = cleanup.enter_context(socket.create_server(("127.0.0.1", 0))), []
    Thread(target=forward_and_lose_replies, args=(listener, server.port, lost), daemon=True).start()
    url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
    messages = [*labelled(SAMPLE), *(Message(text, f"u{n}") for n, (text, _) in enumerate(SAMPLE))]
    with Client(url, batch_size=5) as client:
        client.send_many(messages)
    site.worker("--batch-size", "7", redis_url=url)
    site.settle()
    assert len(lost) > 10
    assert sorted(site.verdict_ids()) == sorted(message.id for message in messages)
    assert (site.metrics().learned, site.metrics().dead) == (len(SAMPLE), 0)

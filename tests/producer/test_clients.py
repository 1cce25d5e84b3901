"""The two clients."""

import asyncio
import inspect
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import HAM, SAMPLE, SPAM

from smsfilter.producer import (
    AsyncClient,
    BackloggedError,
    BadEntryError,
    BadPolicyError,
    Client,
    Message,
    NoVerdictError,
    RedisUnavailableError,
)

NEVER = 600  # Seconds: longer than a test may take.


def test_they_have_the_same_methods(site):
    def methods(owner):
        public = {name: getattr(owner, name) for name in dir(owner) if name[0] != "_"}
        return {n: inspect.signature(v) if callable(v) else methods(v) for n, v in public.items()}

    found = methods(site.client)
    assert methods(AsyncClient(site.url)) == found
    assert ("classify" in found, "add" in found["rules"]) == (True, True)


def test_concurrent_calls_share_round_trips_and_fail_alone(taught):
    taught.worker().until_ready()
    texts = [text for text, _ in SAMPLE]

    async def main():
        async with AsyncClient(taught.url, deadline_s=60) as client:
            before = taught.redis.info("commandstats")["cmdstat_hmget"]["calls"]
            ids = await asyncio.gather(*map(client.send, texts))
            taught.settle()
            verdicts = await asyncio.gather(*map(client.verdict, ids))
            assert taught.redis.info("commandstats")["cmdstat_hmget"]["calls"] - before < 100
            assert len({taught.record(name)["entry"].partition("-")[0] for name in ids}) < 20

            for call in (client.classify, client.decide):
                found = await asyncio.gather(*map(call, texts))
                assert [one.score for one in found] == [one.score for one in verdicts]
                assert [taught.record(one.id)["text"] for one in found] == texts

            calls = client.send("x" * 20_000), client.verdict("\ud83d"), client.wait(ids[0])
            *errors, verdict = await asyncio.gather(*calls, return_exceptions=True)
            assert ([*map(type, errors)], verdict) == (
                [BadEntryError, UnicodeEncodeError],
                verdicts[0],
            )
            with pytest.raises(NoVerdictError):
                await client.wait("unknown", 0.01)
            with pytest.raises(BadPolicyError):
                await client.policy.set("mode", "loud")
            await client.rules.add("allow", "sender", "Shop")
            assert (await client.classify(SPAM, sender="shop")).verdict == "ham"
            assert (await client.metrics()).workers == 1

    asyncio.run(main())


def test_decide_takes_what_phones_send_and_never_raises(server, taught):
    client, worker = Client(taught.url, deadline_s=60), taught.worker().until_ready()
    client.rules.add("block", "sender", "Pest")
    sent = ["", f"{SPAM} \ud83d", Message("", sender="Pest"), {"id": 7, "text": "x" * 20_000}, None]
    answers = client.decide_many(sent)
    assert [(one.verdict, one.degraded) for one in answers[1:]] == [
        *[("spam", False)] * 2,
        *[("unsure", True)] * 2,
    ]
    assert (answers[0].verdict != "spam", answers[0].degraded, answers[3].id) == (True, False, "7")

    def reason(**options):
        answer = client.decide(HAM, **options)
        assert (answer.verdict, answer.degraded) == ("unsure", True)
        return answer.reason, answer.queued

    worker.process.send_signal(signal.SIGSTOP)
    assert reason(timeout=1) == ("no verdict in time", True)
    worker.kill()
    assert reason(timeout=NEVER) == ("no worker is running", True)
    server.process.send_signal(signal.SIGSTOP)
    assert reason(timeout=0.1) == ("Redis is unavailable", False)
    server.kill()
    assert reason(timeout=NEVER) == ("Redis is unavailable", False)
    with pytest.raises(RedisUnavailableError):
        Client(taught.url).classify(HAM)


def test_shared_calls_raise_what_lone_ones_do(server, site):
    async def errors(calls):
        return [*map(type, await asyncio.gather(*calls, return_exceptions=True))]

    async def main():
        async with AsyncClient(site.url, max_backlog=3, send_timeout_s=0.2) as client:
            sends = [client.send(f"text {number}") for number in range(20)]
            assert await errors(sends) == [str] * 3 + [BackloggedError] * 17
            assert await client.verdict("unknown") is None

            waiting = asyncio.create_task(client.wait("unknown", NEVER))
            await client.verdict("unknown")
            server.kill()
            calls = waiting, client.send(HAM), client.verdict("unknown")
            assert await errors(calls) == [RedisUnavailableError] * 3

    asyncio.run(main())


def test_wait_outlasts_a_time_with_no_worker(taught):
    client = Client(taught.url, deadline_s=60)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, client.send(SPAM), NEVER)
        assert client.decide(HAM).reason == "no worker is running"
        taught.worker()
        assert waiting.result().verdict == "spam"

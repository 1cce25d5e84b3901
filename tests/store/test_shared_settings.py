"""The settings that belong to a namespace."""

import pytest
from servers import wait_for
from support import HAM, SAMPLE

from smsfilter.worker import admin
from smsfilter.worker.current import current_state


@pytest.mark.parametrize("change", [admin.rebuild, admin.reset])
def test_a_model_command_leaves_them_alone(taught, change):
    taught.drain(window=200)
    change(taught.store(window=10))
    assert current_state(taught.store(window=10)).settings.window == 200
    assert taught.metrics().window == (200 if change is admin.rebuild else 0)


def test_a_worker_that_is_given_none_keeps_the_namespaces(site):
    site.drain(retention_messages=5)
    site.client.send_many([HAM] * 20)
    site.drain()
    assert site.redis.hlen("{sms}:records") == 5


def test_one_worker_cannot_lower_them_for_the_others(taught):
    first = taught.worker().until_ready()
    stray = taught.worker(retention_messages=5, window=10, max_dead_letters=10**6).until_ready()
    assert taught.client.classify(HAM)
    assert taught.redis.hlen("{sms}:records") == len(SAMPLE) + 1
    assert taught.metrics().window > 200
    refused = stray.events("setting not applied")
    assert [event["setting"] for event in refused] == ["window", "retention_messages"]
    [changed] = stray.events("setting changed")
    assert (changed["setting"], changed["old"], changed["new"]) == (
        "max_dead_letters",
        10**5,
        10**6,
    )

    first.stop()  # As in a rolling restart.
    last = taught.worker(retention_messages=5, window=10).until_ready()
    assert len(last.events("setting changed")) == 2
    wait_for(lambda: taught.redis.hlen("{sms}:records") == 5 and taught.metrics().window == 10)


@pytest.mark.slow
def test_workers_that_start_together_lose_none_of_their_settings(site):
    given = [{}, {"retention_s": 10**7}, {}, {"window": 5000}]
    for worker in [site.worker(**settings) for settings in given]:
        worker.until_ready()
    stored = site.redis.hmget("{sms}:settings", "retention_s", "window")
    assert stored == ["10000000", "5000"]

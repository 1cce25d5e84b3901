"""Which customers the counts name."""

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import HAM

from smsfilter.producer import Message
from smsfilter.producer.exporter import Exporter


def scrape(site):
    families = text_string_to_metric_families(Exporter(site.store()).render().decode())
    [samples] = [family.samples for family in families if family.name == "smsfilter_verdicts"]
    return {(s.labels["verdict"], s.labels["customer"]): s.value for s in samples}


def send(site, customers, sender="Blocked"):
    site.client.send_many(Message(HAM, sender=sender, customer=name) for name in customers)
    site.drain()


@pytest.fixture(autouse=True)
def _a_blocked_sender(site):
    site.client.rules.add("block", "sender", "Blocked")


def test_blocks_are_named_after_a_busy_day_of_other_verdicts(site):
    send(site, [f"c{n}" for n in range(5100)], sender="Friend")
    send(site, ["spammer"] * 50)
    assert scrape(site)["spam", "spammer"] == 50
    assert sum(count.messages for count in site.client.counts(2, "spammer")) == 50
    assert sum(count.messages for count in site.client.counts(2, "c4000")) == 1


@pytest.mark.parametrize("mode", ["block", "shadow"])
def test_the_customers_with_most_blocks_displace_others_and_no_series_falls(site, mode):
    site.client.policy.set("mode", mode)
    verdict = "spam" if mode == "block" else "unsure"
    send(site, [f"c{n}" for n in range(400)] * 2)
    before = scrape(site)
    for round_ in range(5):  # One block at a time, among customers that are new.
        send(site, ["slow", *(f"new{round_}-{n}" for n in range(50))])
        after = scrape(site)
        assert all(after[series] >= before[series] for series in after.keys() & before.keys())
        before = after
    assert (after[verdict, "slow"], len(after)) == (3, 301)
    assert sum(after.values()) == site.metrics().scored
    assert sum(count.messages for count in site.client.counts(2, "slow")) == 5


def test_totals_that_an_earlier_release_filled_make_room(site):
    site.drain()
    stored = {f"spam|rule|c{n}": n + 1 for n in range(300)} | {"spam|rule|(other)": 1000}
    site.redis.hset("{sms}:counts", mapping=stored)
    send(site, ["spammer"] * 50)
    found = scrape(site)
    assert (found["spam", "spammer"], found["spam", "(other)"]) == (50, 1001)
    assert (("spam", "c0") in found, found["spam", "c299"]) == (False, 300)

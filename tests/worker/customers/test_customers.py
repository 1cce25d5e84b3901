"""Customers and their notices, through real workers and each interface."""

import json
import time

import pytest
from servers import wait_for
from support import HAM, SPAM

from smsfilter.producer import Message
from smsfilter.producer.editors.customers import NoSuchCustomerError

HOUR_MS = 3_600_000
CODE = "Your Acme code is {:06}. It is valid for ten minutes: https://acme.com/help"


def codes(count, customer="acme", to="+4477009", ago_ms=0, step_ms=0):
    start = int(1000 * time.time()) - ago_ms
    return [
        Message(
            CODE.format(n),
            sender="Acme",
            recipient=f"{to}{n:05}",
            customer=customer,
            sent_at=start + n * step_ms,
        )
        for n in range(count)
    ]


def scams(count, customer="acme"):
    text = f"{SPAM} at https://prize-claim.top/x"
    return [
        Message(text, sender="Acme", recipient=f"+4477009{n:05}", customer=customer)
        for n in range(count)
    ]


def send(site, messages):
    site.client.send_many(messages)
    site.drain()


@pytest.fixture
def usual(taught):
    """A site whose customer acme has sent 50 codes an hour, for ten hours until two hours ago."""
    taught.client.send_many([Message(CODE.format(n), label="ham") for n in range(5)])
    send(taught, codes(500, ago_ms=12 * HOUR_MS, step_ms=72_000))
    return taught


def test_a_flood_from_one_account_is_noticed_and_shown_beside_the_usual(usual):
    assert usual.metrics().customers_needing_attention == 0
    send(usual, [*scams(300), *codes(20, "quiet")])
    acme, quiet = usual.client.customers.list()
    assert (acme.name, acme.needs_attention, quiet.needs_attention) == ("acme", True, False)
    assert {(one.kind, one.subject) for one in acme.notices} >= {
        ("blocked", None),
        ("target", "prize-claim.top"),
    }
    assert (acme.last_hour.messages, acme.last_hour.blocked_share) == (300, 1)
    assert (acme.last_hour.senders, acme.last_hour.countries) == ({"acme": 300}, {"GB (+44)": 300})
    assert acme.usual_hour.messages == pytest.approx(42, rel=0.1)
    assert (acme.usual_hour.blocked_share, [*acme.usual_hour.targets]) == (0, ["acme.com"])

    assert usual.redis.hget("{sms}:metrics", "customers_needing_attention") == "1"
    assert "Customer acme needs attention" in " ".join(usual.run("metrics").stdout.split())
    assert "300 of 300 messages" in usual.run("customers", "list").stdout
    assert "prize-claim.top" in usual.run("customers", "show", "acme").stdout
    http = usual.serve()
    assert (
        'smsfilter_customer_notice{customer="acme",sign="blocked"} 1.0' in http.get("/metrics").text
    )
    overview = http.get("/").text
    assert "300 of 300 messages" in overview
    assert "Nothing needs you" not in overview
    assert http.get("/v1/customers/acme").json() == usual.json("customers", "show", "acme")


def test_pumping_is_noticed_and_blocks_nothing(usual):
    send(usual, codes(100, to="+2250700"))
    [notice] = usual.client.customers.show("acme").notices
    assert (notice.kind, notice.subject) == ("country", "CI (+225)")
    assert {one["verdict"] for one in usual.entries("verdicts")[-100:]} == {"ham"}


def test_in_shadow_mode_and_with_no_customer_a_flood_is_noticed_too(taught):
    assert taught.client.customers.list() == []  # Its lessons were no traffic.
    taught.client.policy.set("mode", "shadow")
    send(taught, [Message(SPAM) for _ in range(100)])
    [nobody] = taught.client.customers.list()
    assert (nobody.name, nobody.needs_attention) == ("(no customer)", True)


def test_a_dismissal_has_a_preview_and_a_history_entry_and_lasts(usual):
    send(usual, scams(100))
    assert "Would dismiss" in usual.run("customers", "dismiss", "acme", "--dry-run").stdout
    assert usual.metrics().customers_needing_attention == 1
    assert "Dismissed" in usual.run("customers", "dismiss", "acme").stdout
    assert usual.metrics().customers_needing_attention == 0
    assert usual.client.customers.dismiss("acme") == []
    [entry] = [one for one in usual.client.policy.history() if "dismissed" in one.change]
    assert "acme" in entry.change

    send(usual, scams(100))
    assert not usual.client.customers.show("acme").needs_attention
    send(usual, codes(500, to="+2250700"))
    assert usual.client.customers.show("acme").needs_attention


def test_the_console_dismisses_only_the_notice_that_it_showed(usual):
    name = "<b>a/b`c"
    send(usual, scams(100, name))
    [shown] = usual.client.customers.show(name).notices
    http = usual.serve()
    for page in (
        http.get("/"),
        http.get("/customers"),
        http.get("/customer", params={"name": name}),
    ):
        assert "&lt;b&gt;a/b`c" in page.text
        assert name not in page.text
    for ids, needs_attention in (("another", True), (shown.id, False)):
        http.post(
            "/dismiss",
            data={"name": name, "ids": ids},
            headers={"Origin": str(http.base_url).rstrip("/")},
        )
        assert http.get(f"/v1/customers/{name}").json()["needs_attention"] is needs_attention


def test_an_unknown_customer_is_an_error(site):
    with pytest.raises(NoSuchCustomerError):
        site.client.customers.dismiss("nobody")
    assert "no customer has this name" in site.run("customers", "show", "nobody", status=1).stderr
    assert site.serve().post("/v1/customers/nobody/dismiss", json={}).status_code == 404
    assert site.redis.exists("{sms}:customers") == 0


def test_suspending_a_customer_raises_no_notice_and_shows(usual):
    usual.client.rules.add("block", "customer", "acme", expires_in="1h")
    send(usual, codes(200))
    acme = usual.client.customers.show("acme")
    assert (acme.notices, acme.last_hour.messages, acme.last_hour.blocked_share) == ([], 200, 1)
    assert acme.is_suspended


def test_two_workers_count_each_message_once(taught):
    for worker in [taught.worker(batch_size=20) for _ in range(2)]:
        worker.until_ready()
    for _ in range(30):
        taught.client.send_many(Message(HAM, customer=f"c{n % 3}") for n in range(90))
        time.sleep(0.03)

    def counted():
        return [one.last_hour.messages for one in taught.client.customers.list()]

    wait_for(lambda: sum(counted()) >= 2700)
    assert counted() == [900] * 3


def test_only_a_repeated_number_is_kept_and_erase_removes_it(usual):
    paid = "You have sent 25.00 to +4477009{:05} on Monday, and your balance is now 100.00"
    call = "Your account is on hold, so please call us back today on +447700900999"
    send(
        usual,
        [Message(text, customer="acme") for n in range(50) for text in (paid.format(n), call)],
    )
    assert [*usual.client.customers.show("acme").last_hour.targets] == ["+447700900999"]
    worker = usual.worker().until_ready()
    usual.run("erase", "+447700900999", "--yes")
    worker.stop()
    assert "7700900999" not in json.dumps(usual.redis.hgetall("{sms}:customers"))


@pytest.mark.slow
def test_the_customers_that_are_kept_are_bounded_and_the_large_ones_stay(usual):
    send(usual, [Message(HAM, customer=f"c{n}") for n in range(21_000)])
    assert (
        usual.redis.hlen("{sms}:customers") == usual.redis.zcard("{sms}:customers:ranks") == 20_000
    )
    assert usual.client.customers.show("acme").usual_hour.messages > 0


def test_a_new_customer_that_turns_to_pumping_at_once_is_noticed(taught):
    send(taught, [*codes(30, ago_ms=1000), *codes(1000, to="+2250700")])
    assert [one.kind for one in taught.client.customers.show("acme").notices] == ["country"]


def test_the_largest_takeover_that_is_not_yet_stopped_comes_first(taught):
    send(taught, [*scams(500, "large"), *scams(900, "stopped"), *scams(30, "small")])
    taught.client.rules.add("block", "customer", "stopped")
    assert [one.name for one in taught.client.customers.list()] == ["large", "small", "stopped"]


def test_a_suspension_that_would_stop_nothing_says_so(taught):
    send(taught, codes(5, " acme "))
    assert "Did you mean" in taught.run("rules", "add", "block", "customer", "Acme").stderr
    assert "No recent" not in taught.run("rules", "add", "block", "customer", "acme").stderr
    send(taught, codes(1, " acme "))
    assert taught.entries("verdicts")[-1]["reason"] == "rule"
    taught.client.policy.set("mode", "shadow")
    assert not taught.client.customers.show(" acme ").is_suspended
    assert "shadow mode delivers" in taught.run("customers", "show", " acme ").stdout
    taught.run("rules", "add", "block", "customer", "(no customer)", status=1)

"""Stopping a customer, a destination or a borrowed name, and `mode rules`, by every way in."""

import asyncio
import html
import time

import pytest
from copied_template import message, send_template_and_copies
from servers import wait_for
from support import HAM, SPAM

from smsfilter.producer import AsyncClient, Message


def decided(site, text, **fields):
    verdict = site.client.classify(text, **fields)
    return verdict.verdict, verdict.reason


def test_a_customer_is_blocked_until_the_rule_expires(taught):
    taught.worker().until_ready()
    rules, history = taught.client.rules, taught.client.policy.history
    rules.add("block", "customer", "acme", expires_in="1h")
    assert [decided(taught, HAM, customer=one) for one in ("acme", "other")] == [
        ("spam", "rule"),
        ("ham", None),
    ]
    assert "block customer acme until" in history()[-1].change
    rules.add("block", "customer", "acme", expires_in=0.05)
    wait_for(lambda: "expired: block customer acme" in history()[-1].change)
    assert decided(taught, HAM, customer="acme") == ("ham", None)


def test_in_mode_rules_only_rules_and_rulings_block(taught):
    client, ids = taught.client, send_template_and_copies(taught)
    client.policy.unset("spam_threshold")
    client.policy.set("mode", "rules")
    client.rules.add("block", "recipient", "+43")
    client.rules.add("reserve", "sender", "NovaBank", customer="nova")
    taught.worker().until_ready()

    def of_template(kind, n):
        verdict = client.wait(client.send_many([message(kind, n)])[0])
        return verdict.verdict, verdict.reason, verdict.shadowed

    assert decided(taught, HAM, recipient="+436641234567") == ("spam", "rule")
    assert decided(taught, HAM, sender="N0vaBank") == ("spam", "rule")
    assert decided(taught, SPAM, sender="NovaBank", customer="nova") == ("unsure", "shadow")
    assert of_template("copy", 20) == ("unsure", "shadow", "imitation")
    client.campaigns.label(ids["copy"], "spam")
    assert [of_template(kind, 21) for kind in ("copy", "next")] == [("spam", "campaign", None)] * 2

    before = taught.metrics().tp
    assert decided(taught, SPAM, label="spam") == ("unsure", "shadow")
    wait_for(lambda: taught.metrics().tp == before + 1)
    assert (taught.metrics().rules_only, taught.metrics().shadow) == (1, 0)
    assert "only rules and rulings block" in taught.run("policy", "show").stderr
    http = taught.serve(deadline_s=20)
    assert "Blocking by rules and rulings only" in http.get("/").text
    assert "<option selected>rules</option>" in http.get("/policy").text


def test_what_only_the_mode_delivers_never_becomes_established(taught):
    taught.client.policy.set("mode", "rules")
    hours = [5, 4, 3, 2, 1, 0]
    ids = taught.client.send_many(Message(SPAM, sent_at=time.time() - 3600 * h) for h in hours)
    taught.drain()
    assert {taught.record(name)["reason"] for name in ids} == {"shadow"}
    taught.client.policy.set("mode", "block")
    last = taught.client.send(SPAM)
    taught.drain()
    assert taught.record(last)["verdict"] == "spam"


def test_adding_a_rule_again_says_what_it_replaces(site):
    site.worker().until_ready()
    rules, words = site.client.rules, ("block", "customer", "acme")
    first = rules.add(*words, expires_in="1h", note="ticket 7", by="Ann")
    assert first.replaced is None
    assert rules.preview(*words).replaced.note == "ticket 7"

    async def again():
        async with AsyncClient(site.url) as client:
            assert (await client.rules.preview(*words)).replaced.added_by == "Ann"
            return await client.rules.add(*words, note="ticket 8")

    assert asyncio.run(again()).replaced.expires_at == first.expires_at
    assert 'had the note "ticket 7"' in site.client.policy.history()[-1].change
    assert rules.list()[0].replaced is None

    http, body = site.serve(), dict(zip(("action", "kind", "value"), words, strict=True))
    added = http.post("/v1/rules", json=body | {"note": "ticket 9"}).json()
    assert added["replaced"]["note"] == "ticket 8"
    said = 'which had no expiry and had the note "ticket 9"'
    assert said in html.unescape(http.get("/rules?kind=block+customer&value=acme").text)
    form = {"kind": "block customer", "value": "acme"}
    page = http.post(
        "/add-rule", data=form, headers={"Origin": str(http.base_url)}, follow_redirects=True
    )
    assert said in html.unescape(page.text)
    assert '"note":"ticket 9"' in html.unescape(page.text)  # Undo puts it back.


@pytest.mark.slow
def test_the_commands(taught):
    run, reserve = taught.run, ("rules", "add", "reserve", "sender", "NovaBank")
    taught.client.send_many(Message(HAM, sender="Nova Bank", customer=c) for c in ("nova", "pest"))
    taught.drain()
    assert "needs the customer" in run(*reserve, status=1).stderr
    assert "1 more would be blocked" in run(*reserve, "--customer", "nova", "--dry-run").stdout
    run(*reserve, "--customer", "nova", "--note", "contract 12")
    assert 'had the note "contract 12"' in run(*reserve, "--customer", "nova").stdout
    assert "reserve sender novabank" in run("rules", "list", "--customer", "pest").stdout
    checked = taught.json("check", HAM, "--sender", "NovaBank.", "--customer", "pest")
    assert (checked["verdict"], checked["reason"], checked["line"]) == ("spam", "rule", 1)

    run("policy", "set", "mode", "shadow")
    block = "rules", "add", "block", "customer", "nova"
    assert "none of them is really blocked" in run(*block, "--dry-run").stdout
    assert "mode rules" in run(*block).stderr

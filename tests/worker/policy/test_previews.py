"""A preview against what then happens, on a real worker."""

import random
from collections import Counter

import pytest
from copied_template import SOURCES, message, send_template_and_copies
from msgspec.structs import replace
from support import HAM, SAMPLE, SPAM

from smsfilter.producer import Message

CUSTOMERS = ["acme", "nova", "reseller", None]
SENDERS = ["NovaBank", "N0va Bank", "07700900123", "+436641234567", "ann@mail.example", None]
RECIPIENTS = ["07700900456", "+2348031234567", None]
CALL_BACK = "Your appointment is tomorrow at noon. To move it, please ring us on 020 7946 0123"
RULES = [
    ("block", "customer", "acme"),
    ("block", "recipient", "+234"),
    ("block", "recipient", "+447700900456"),
    ("block", "sender", "+447700900123"),
    ("block", "sender", "*@mail.example"),
    ("block", "number", "+442079460123"),
    ("block", "domain", "*.top"),
    ("block", "phrase", "your"),
    ("allow", "sender", "+43*"),
    ("allow", "sender", "NovaBank"),
    ("reserve", "sender", "NovaBank"),
    ("reserve", "sender", "MyBank"),
]
VALUES = [
    *(("mode", one) for one in ("block", "rules", "rules", "shadow")),
    *(("region", one) for one in ("GB", "GB", "US")),
    *(("spam_threshold", one) for one in (0.5, 0.9, 1)),
    ("imitations", "ask"),
    ("holds", "off"),
]


def traffic(rng):
    """Return one-off texts, a template with its copies, and a text with a national number."""
    texts = [text for text, _ in rng.sample(SAMPLE, 40)] + [CALL_BACK, HAM, SPAM] * 4
    return [
        Message(
            text,
            sender=rng.choice(SENDERS),
            recipient=rng.choice(RECIPIENTS),
            customer=rng.choice(CUSTOMERS),
        )
        for text in texts
    ] + [replace(message(kind, 50), id=None, sent_at=None) for kind in SOURCES]


def verdicts(site, messages):
    """Send messages as new ones, and return their verdicts."""
    return [site.client.wait(name, 60) for name in site.client.send_many(messages)]


def sent_again(site):
    """Send every kept message again, and return the verdicts. The copies are then forgotten."""
    kept = [site.record(name) for name in site.verdict_ids()]
    fields = "text", "sender", "recipient", "customer"
    messages = [Message(**{f: one.get(f) for f in fields}) for one in kept if one.get("text")]
    found = verdicts(site, messages)
    site.client.send_many(Message(id=one.id, label="forget") for one in found)
    site.settle()
    return [*zip(messages, found, strict=True)]


def moves(site, before, after, customer, *, is_of_mode):
    """Count what a preview counts, from the verdicts that were really published."""
    shown, counts = site.client.policy.show(), Counter()
    for (sent, old), (_, new) in zip(before, after, strict=True):
        if customer not in (None, sent.customer):
            assert (old.verdict, old.reason) == (new.verdict, new.reason)
            continue
        mode = shown.customers.get(sent.customer, {}).get("mode", shown.terms.mode)
        as_if = mode == "shadow" and not is_of_mode
        was, now = ("spam" if as_if and v.reason == "shadow" else v.verdict for v in (old, new))
        counts.update(
            messages=1,
            blocked_before=was == "spam",
            blocked=was != "spam" == now,
            delivered=was == "spam" != now,
            reworded={was, now} == {"ham", "unsure"},
            in_shadow_mode=as_if,
            spared_after=not as_if and new.reason == "shadow",
        )
    return {name: int(count) for name, count in counts.items()}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_a_preview_equals_what_then_happens(taught, seed):
    rng, client = random.Random(seed), taught.client
    ids = send_template_and_copies(taught)
    client.policy.unset("spam_threshold")
    taught.worker().until_ready()
    verdicts(taught, traffic(rng))
    client.campaigns.label(ids["copy"], "spam")
    client.label(client.classify(SPAM).id, "ham", scope="campaign")
    sent_again(taught)  # Every text is now in a campaign.

    changes, moved = [*rng.sample(RULES, 7), *rng.sample(VALUES, 7)], 0
    after = sent_again(taught)
    for change in rng.sample(changes, len(changes)):
        is_rule = change in RULES
        customer = rng.choice(["nova", "reseller", *[None] * 3 * (change[0] != "reserve")])
        customer = None if change[1] == "customer" else customer
        editor, apply = (client.rules, "add") if is_rule else (client.policy, "set")
        said = editor.preview(*change, customer=customer)
        getattr(editor, apply)(*change, customer=customer)
        whose = None if change[0] == "reserve" else customer
        before, after = after, sent_again(taught)
        real = moves(taught, before, after, whose, is_of_mode=change[0] == "mode")
        found = {name: getattr(said, name) for name in real}
        found |= {"blocked": said.blocked.messages, "delivered": said.delivered.messages}
        assert found == real, (change, customer)
        moved += bool(real["blocked"] or real["delivered"])
    assert moved >= 6


def test_a_ruling_keeps_blocked_what_a_threshold_would_deliver(taught):
    client = taught.client
    taught.worker().until_ready()
    sent = verdicts(taught, [Message(SPAM, customer="acme")] * 5)
    assert client.policy.preview("spam_threshold", 1, customer="acme").delivered.messages == 5
    client.label(sent[-1].id, "spam", scope="campaign")
    taught.settle()
    found = client.policy.preview("spam_threshold", 1, customer="acme")
    assert (found.blocked_before, found.delivered.messages) == (5, 0)


def test_a_preview_of_a_region_reads_the_rules_and_the_messages_anew(taught):
    client = taught.client
    taught.worker().until_ready()
    client.rules.add("block", "sender", "07700900123")
    client.rules.add("block", "recipient", "+447700900456")
    messages = [Message(HAM, sender="+447700900123"), Message(HAM, recipient="07700900456")]
    ids = [one.id for one in verdicts(taught, messages)]
    assert sorted(client.policy.preview("region", "GB").blocked.examples) == sorted(ids)
    assert {one.verdict for one in verdicts(taught, messages)} == {"ham"}  # Nothing has changed.
    client.policy.set("region", "GB")
    assert {one.verdict for one in verdicts(taught, messages)} == {"spam"}


def test_over_http_a_preview_takes_the_customer_as_the_change_does(taught):
    taught.worker().until_ready()
    verdicts(taught, [Message(text, customer=c) for text in (HAM, SPAM) for c in ("a", "b", "b")])
    http, rule = taught.serve(), {"action": "block", "kind": "phrase", "value": "the station"}
    found = http.post("/v1/rules/preview?customer=b", json=rule).json()
    assert (found["messages"], found["blocked"]["messages"]) == (4, 2)
    found = http.post("/v1/policy/mode/preview?customer=a", json={"value": "rules"}).json()
    assert (found["messages"], found["delivered"]["messages"]) == (2, 1)
    assert http.post("/v1/rules/preview?customer=", json=rule).status_code == 422

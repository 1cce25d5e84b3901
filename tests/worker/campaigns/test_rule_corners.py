"""Corners of the four rules and of rulings, which random traffic reaches only now and then."""

import random
import time

import pytest
from variant_traffic import HOUR_MS, WORDINGS

from smsfilter.producer import Message
from smsfilter.producer.review.picking import Review

START_MS = int(1000 * time.time()) - 6 * HOUR_MS
LONG_RUN = (0, 0, 0, 2, 4)  # Hours. It establishes a variant.


def send(site, name, hosts, hours=(5,), wording=4):
    """Send from a customer of this name at these hours, and return the ids. Hosts go in turn."""
    ids = site.client.send_many(
        Message(
            WORDINGS[wording].format(code=123, link=f"https://{hosts[at % len(hosts)]}/a"),
            sender=name,
            customer=name,
            sent_at=START_MS + hour * HOUR_MS,
        )
        for at, hour in enumerate(hours)
    )
    site.drain()
    return ids


def rotating(prefix):
    return [f"{prefix}{letter}.shop" for letter in "abcdefgh"]


def ruling(message_id, label):
    return Message(id=message_id, label=label, scope="campaign")


@pytest.mark.parametrize("reporters", [[None], ["ann", "bob", "cat"]], ids=["label", "reports"])
def test_calling_one_copy_ham_does_not_clear_its_host_for_other_sources(taught, reporters):
    send(taught, "Kite", ["kite.com"], LONG_RUN)
    [copy] = send(taught, "Alpha", ["qzv.xyz"])
    taught.client.send_many(Message(id=copy, label="ham", reporter=one) for one in reporters)
    [other] = send(taught, "Beta", ["qzv.xyz"])
    assert taught.record(other)["verdict"] != "ham"


def test_an_owners_varying_template_does_not_clear_any_host_in_its_other_ones(taught):
    send(taught, "Kite", ["kite.com"], LONG_RUN)
    merchants = send(taught, "Kite", rotating("merchant"), LONG_RUN, wording=2)
    taught.client.send_many([ruling(merchants[-1], "ham")])
    copies = send(taught, "Kite", rotating("qzv"), 6 * [5])
    assert "ham" not in {taught.record(name)["verdict"] for name in copies}


def test_review_asks_about_a_new_target_that_came_before_its_wording_was_established(taught):
    send(taught, "Alpha", ["kite.com"], 20 * [4])
    copies = send(taught, "Beta", ["qzv.xyz"], (4,))
    send(taught, "Kite", ["kite.com"], LONG_RUN)
    send(taught, "Alpha", ["kite.com"], 20 * [5])
    copies += send(taught, "Beta", ["qzv.xyz"])
    assert taught.record(copies[-1])["reason"] == "new target"
    questions = Review(taught.store()).pick(100, random.Random(0))
    assert taught.record(copies[-1])["variant"] in {one.variant for one in questions}


def test_the_preview_of_an_undo_leaves_out_the_label_that_it_withdraws(taught):
    first = send(taught, "Alpha", ["qzv.xyz"], (5, 5))[-1]
    [second] = send(taught, "Beta", ["qzv.xyz"])
    taught.client.send_many([ruling(second, "ham"), ruling(first, "spam")])
    [third] = send(taught, "Beta", ["qzv.top"])
    taught.client.send_many([ruling(third, "spam")])
    taught.drain()
    variant = taught.record(second)["variant"]
    preview = taught.client.campaigns.label(variant, "undo", dry_run=True)
    taught.client.campaigns.label(variant, "undo")
    [later] = send(taught, "Beta", ["qzv.xyz"])
    assert taught.record(later)["reason"] == "campaign"
    assert [one.standing for one in preview.variants if one.id == variant] == ["reached"]


@pytest.mark.parametrize(
    ("later", "labels"),
    [(["spam"], ["spam", None]), (["ham", "undo"], [None, None])],
    ids=["teaches", "is undone"],
)
def test_a_ruling_that_returns_to_a_message_whose_label_is_being_withdrawn(taught, later, labels):
    _, first, second = send(taught, "Alpha", ["qzv.xyz"], (5, 5, 5))
    taught.client.send_many([ruling(first, "spam")])
    taught.drain()
    taught.client.send_many(
        [ruling(second, "ham"), ruling(second, "undo"), *(ruling(first, one) for one in later)]
    )
    taught.drain()
    assert [taught.record(name).get("label") for name in (first, second)] == labels


@pytest.mark.parametrize("later", [["spam", "undo"], ["undo", "spam", "undo"]], ids="-".join)
def test_an_undo_leaves_a_label_that_was_given_between_rulings(taught, later):
    name = send(taught, "Alpha", ["qzv.xyz"], (5, 5))[-1]
    for entry in (ruling(name, "spam"), Message(id=name, label="ham")):
        taught.client.send_many([entry])
        taught.drain()
    taught.client.send_many(ruling(name, label) for label in later)
    taught.drain()
    assert taught.record(name).get("label") == "ham"


def test_a_preview_does_not_spare_what_an_undo_leaves_to_another_ruling(taught):
    real = send(taught, "Kite", ["kite.com"], (5, 5))[-1]
    [copy], [other] = send(taught, "Alpha", ["qzv.xyz"]), send(taught, "Beta", ["beta.com"])
    taught.client.send_many([ruling(real, "ham"), ruling(copy, "spam")])
    taught.drain()
    preview = taught.client.campaigns.label(taught.record(real)["variant"], "undo", dry_run=True)
    taught.client.send_many([ruling(real, "undo")])
    [later] = send(taught, "Beta", ["beta.com"])
    assert taught.record(later)["reason"] == "campaign"
    assert taught.record(other)["variant"] in preview.reaches

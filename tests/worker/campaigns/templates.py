"""Helpers that build and send legitimate templates and phishing copies, for tests of variants."""

import random
import time
from itertools import count

from smsfilter.producer import Message
from smsfilter.producer.review.picking import Review

HOUR_MS = 3_600_000
# A model that has learned the shipped sample scores `WARNING` as spam and `CODE` as ham.
WARNING = "URGENT: your account has been suspended. Verify your details now at https://{host}/v/{n}"
CODE = "Your sign-in code is {n}. We will never ask you for it. Not you? Go to https://{host}/a"
POOL = "(another phone number each time)"
BANK = {"sender": "MyBank", "customer": "bank"}
RESELLER = {"sender": POOL, "customer": "reseller"}
_serial = count()


def copies(wording, host, size=3, *, hours=0, sender=None, **fields):
    """Return `size` messages in one wording, each with different digits.

    Their `sent_at` times are spread evenly over the last `hours` hours.
    """
    now_ms, messages = int(1000 * time.time()), []
    for still_to_come in reversed(range(size)):
        n = next(_serial)
        messages.append(
            Message(
                wording.format(host=host, n=100_000 + n),
                f"m{n}",
                f"+4477009{n % 100_000:05}" if sender == POOL else sender,
                sent_at=now_ms - hours * HOUR_MS * still_to_come // max(1, size - 1),
                **fields,
            )
        )
    return messages


def long_run(wording, host, **fields):
    """Return six messages spread over five hours, which establish their variant if delivered."""
    return copies(wording, host, 6, hours=5, **fields)


def ruling(message, label):
    return Message(id=message.id, label=label, scope="campaign")


def send(site, *messages):
    site.client.send_many(messages)
    site.drain()
    return messages


def outcomes(site, *messages):
    """Send messages, and return the set of (verdict, reason) pairs that they got."""
    records = [site.record(one.id) for one in send(site, *messages)]
    return {(record["verdict"], record.get("reason")) for record in records}


def blocked(site, *messages):
    """Send messages, and return how many of them were blocked."""
    return sum(site.record(one.id)["verdict"] == "spam" for one in send(site, *messages))


def variants_beside(site, message):
    """Return the variants of a message's campaign, the largest first."""
    return site.client.campaigns.show(site.record(message.id)["campaign"]).variants


def variant_of(site, message):
    name = site.record(message.id)["variant"]
    [variant] = [one for one in variants_beside(site, message) if one.id == name]
    return variant


def questions(site):
    """Return the questions that review would ask, leaving out the audits."""
    return [one for one in Review(site.store()).pick(100, random.Random(0)) if not one.audit]

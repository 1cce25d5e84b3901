"""Messages that are alike share a decision, and that changes no verdict."""

import random
from contextlib import closing
from threading import Event

import pytest
from support import SAMPLE, labelled

from smsfilter.producer import Message
from smsfilter.store.variants.stored import read_variants
from smsfilter.worker.daemon import Worker
from smsfilter.worker.policy.decided import Decided
from smsfilter.worker.policy.deciding import Deciding

HOUR_MS, START_MS = 3_600_000, 1_700_000_000_000
HOSTS = ["shop.com", "shop.com", "shop.com", "mybank.com", "shop-login.top", "bit.ly", None, None]


def traffic(seed, total=6000):
    """Return twelve hours of templates, copies and chat, with a label or a ruling now and then."""
    rng = random.Random(seed)
    runs = [
        (
            text,
            rng.choice(HOSTS),
            rng.choice(["Shop", "MyBank", None, "pool"]),
            rng.choice([None, "a", "b"]),
        )
        for text, _ in rng.choices(rng.sample(SAMPLE, 40), k=90)
    ]
    for number in range(total):
        text, host, sender, customer = rng.choice(runs[: 20 + 70 * number // total])
        yield Message(
            f"{text} {rng.randrange(1000)}" + (f" https://{host}/a{number}Bc" if host else ""),
            f"m{number}",
            f"+44770090{rng.randrange(1000, 1020)}" if sender == "pool" else sender,
            customer=customer,
            sent_at=START_MS
            + 12 * HOUR_MS * number // total
            - rng.choice([0] * 50 + [4 * HOUR_MS]),
        )
        if rng.random() < 0.01:
            label, scope = rng.choice(["spam", "ham", "undo"]), rng.choice([None, "campaign"])
            yield Message(id=f"m{rng.randint(0, number)}", label=label, scope=scope)


def outcome(site, seed, batch_size):
    site.redis.flushall()
    site.client.send_many([*labelled(SAMPLE[::2], "sample"), *traffic(seed)])
    site.drain(batch_size=batch_size)
    shown = ("verdict", "score", "reason", "variant", "imitates", "odds")
    records = map(site.record, site.verdict_ids())
    sizes = {one.id: one.size for one in site.client.campaigns.list()}
    return [[record.get(name) for name in shown] for record in records], sizes


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_verdicts_are_those_of_deciding_each_message_alone(site, seed, monkeypatch):
    decided_alone, decide = [], Deciding._decide
    monkeypatch.setattr(
        Deciding, "_decide", lambda self, row: decided_alone.append(row) or decide(self, row)
    )
    shared = outcome(site, seed, 1024)
    assert len(decided_alone) < 0.75 * len(shared[0])
    monkeypatch.setattr(Decided, "keep", lambda *_: None)
    assert outcome(site, seed, 1024) == shared


def test_a_worker_that_is_behind_writes_a_new_standing_before_its_counts(taught):
    """Or after a crash, a copy of the template would pass."""
    text = "See you at the station at six, I will be on platform {}"
    codes = [
        Message(text.format(n), f"p{n}", "Ship", sent_at=START_MS + n * HOUR_MS) for n in range(5)
    ]
    taught.client.send_many([*codes, *["See you at six"] * 9000])
    worker = Worker(taught.store(), Event())
    with closing(worker._inbox):
        pipeline = worker._load()
        for _ in range(4):
            worker._step(pipeline)
        assert worker._inbox.is_behind
        [variant] = read_variants(taught.store(), [taught.record("p4")["variant"]])
    assert variant.is_established
    assert not taught.redis.exists("{sms}:customers")

"""Measure how much 100,000 rules slow a worker down.

Run it with `python benchmarks/rules.py`.
"""

import random
import statistics
import time
from itertools import cycle, islice

import corpora
from rig import warm_rig
from tables import table

RULES, RUNS, MESSAGES = 100_000, 9, 40_000


def rules(rng, words):
    """Yield equally many block rules for senders, sender prefixes, domains, numbers and phrases.

    The phrases are made of words from the traffic, so many messages match the start of a phrase.
    """
    values = {
        "sender": lambda: f"+4479{rng.randrange(10**8):08}",
        "sender prefix": lambda: f"+3{rng.randrange(10 ** rng.randint(6, 9)):06}*",
        "domain": lambda: f"{rng.choice(words)}-{rng.getrandbits(24):x}.com",
        "number": lambda: f"09{rng.randrange(10**9):09}",
        "phrase": lambda: " ".join(rng.choices(words, k=3)),
    }
    for kind, value in islice(cycle(values.items()), RULES):
        yield {"action": "block", "kind": kind.split()[0], "value": value()}


if __name__ == "__main__":
    rng = random.Random(0)
    texts = [text for text, _ in corpora.load(corpora.SMS)]
    words = [w for text in texts for w in text.lower().split() if w.isascii() and w.isalpha()]
    with warm_rig() as plain, warm_rig() as ruled:
        for rig in (plain, ruled):
            rig.sender = lambda: f"+4477{rng.randrange(10**8):08}"
            rig.client.policy.set("region", "GB")
        started = time.perf_counter()
        ruled.client.rules.add_many(rules(rng, [word for word in words if len(word) > 2]))
        added = time.perf_counter()
        ruled.work_off(1, labelled=False)
        print(
            f"Added in {added - started:.1f} s; in force after {time.perf_counter() - added:.1f} s"
        )
        cells = {"No rules": [], f"{RULES:,} rules": []}
        for labelled in (False, True):
            runs = [
                [rig.work_off(MESSAGES, labelled) for rig in (plain, ruled)] for _ in range(RUNS)
            ]
            for row, own in zip(cells.values(), zip(*runs, strict=True), strict=True):
                per_s, worker_us, *_ = map(statistics.median, zip(*own, strict=True))
                row += [f"{per_s:,.0f}", f"{worker_us:.1f}"]
    table("Messages a second", ["unlabelled", "worker µs", "labelled", "worker µs"], cells)

"""Measure what a real worker blocks over one simulated day of traffic.

    python benchmarks/day.py [PATH OF ANOTHER VERSION'S smsfilter]

The texts are real, but their volumes and senders are simulated. 50% of the messages are copies of a
corpus's ham, 20% are copies of its spam, and 30% are chat. The model starts empty. A hundred times
a day, a simulated reviewer answers up to three review questions.
"""

import random
import re
import string
import sys

import corpora
from replay import DAY_MS, HOUR_MS, Reviewer, Sent, blocked_share, replay
from servers import SMSFILTER
from tables import table

MESSAGES, REVIEWER = 60_000, Reviewer(every_ms=DAY_MS // 100, answers=3)
CORPORA, SEEDS = ("exais", "chinese", "india", "turkish"), (1, 2, 3)


def number(rng):
    return f"+4477{rng.randrange(10**8):08}"


def variant(text, rng):
    """Return a copy of the text with random new digits and link paths."""

    def path(link):
        return link[1] + "".join(rng.choices(string.ascii_letters, k=len(link[2])))

    text = re.sub(r"(\w\.[a-z]{2,6}/)([!-~]+)", path, text)
    return re.sub(r"[0-9]", lambda _: rng.choice(string.digits), text)


def copies(texts, total, is_spam, rng):
    templates = rng.sample(texts, len(texts))
    pooled, bursting = (0.67, 0.8) if is_spam else (0.1, 0.15)
    senders = [
        [number(rng) for _ in range(40)]
        if rng.random() < pooled
        else ["".join(rng.choices(string.ascii_uppercase, k=7))]
        for _ in templates
    ]
    spans = [
        (rng.randrange(DAY_MS - HOUR_MS), HOUR_MS) if rng.random() < bursting else (0, DAY_MS)
        for _ in templates
    ]
    ranks = range(len(templates))
    for rank in rng.choices(ranks, [1 / (rank + 10) for rank in ranks], k=total):
        at_ms = spans[rank][0] + rng.randrange(spans[rank][1])
        yield Sent(at_ms, variant(templates[rank], rng), rng.choice(senders[rank]), is_spam)


def day(corpus, seed, total=MESSAGES):
    rng, rows = random.Random(seed), corpora.load(corpus)
    chat = [text for text, is_spam in corpora.load(corpora.SMS) if not is_spam]
    ham, spam = ([text for text, is_spam in rows if is_spam == side] for side in (False, True))
    chats = (rng.choice(chat) for _ in range(total * 3 // 10))
    return sorted(
        [
            *copies(ham, total // 2, False, rng),
            *copies(spam, total // 5, True, rng),
            *(Sent(rng.randrange(DAY_MS), text, number(rng), False) for text in chats),
        ]
    )


def run(messages, command=SMSFILTER):
    """Send a simulated day's messages through a real worker, and measure the day's second half.

    Return the share of spam and the share of ham that were blocked in that half.
    """
    late = [
        one for one in replay(messages, REVIEWER, command).judged if 2 * one.sent.at_ms >= DAY_MS
    ]
    return tuple(
        blocked_share(one for one in late if one.sent.is_spam == side) for side in (True, False)
    )


if __name__ == "__main__":
    commands = {"this version": SMSFILTER} | {path: (path,) for path in sys.argv[1:]}
    cells = {
        f"{corpus}, {name}": [
            "{:.1%}, {:.2%}".format(*run(day(corpus, seed), command)) for seed in SEEDS
        ]
        for corpus in CORPORA
        for name, command in commands.items()
    }
    table("Spam and ham blocked", [f"seed {seed}" for seed in SEEDS], cells)

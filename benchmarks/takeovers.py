"""Measure how soon the filter raises a notice after a customer's account is taken over.

    python benchmarks/takeovers.py [SEED ...]

The traffic is the two simulated days of `aggregator.py`, with 3% of the recipients moved abroad.
Ten floods of a scam and three pumping attacks are added, all from customers' own accounts. In a
pumping attack, a fraudster has one-time codes sent to foreign numbers that earn the fraudster
money.

The traffic goes through a real worker one simulated minute at a time, and the notices are read over
HTTP after each minute. A notice counts as false if the account sent no scam, phishing copy or
pumped code in the ten minutes before the notice.
"""

import random
import sys
from bisect import bisect_right
from collections import defaultdict
from statistics import median
from typing import NamedTuple

from aggregator_traffic import (
    INSIDE_COPY,
    RESELLERS,
    SCAM,
    TEMPLATE,
    renewed,
    scam_host,
    two_days,
    with_host,
)
from replay import DAY_MS, HOUR_MS, MINUTE_MS, Reviewer, replay
from tables import table

PUMPING, LEAST_MESSAGES = "pumping", 50
# `ATTACKS` lists the simulated pumping attacks, in which a fraudster has one-time codes sent to
# foreign numbers for profit. Each item is the number of codes and the attack's length in minutes.
ATTACKS = {60: 5, 200: 60, 2000: 20}
PUMPED = ("+22507", "+99290", "+93700", "+18764", "+62812", "+21891")
ABROAD = "+1415 +3361 +4915 +3460 +3538 +3932 +4850 +9198 +6141 +9715 +2348 +2782".split()  # noqa: SIM905
SHARE_ABROAD = 0.03
# `FLOODS` has the number of scam messages in each flood. Every flood lasts five minutes.
FLOODS = (50, 50, 60, 80, 100, 150, 250, 500, 1000, 5000)


class Noticed(NamedTuple):
    """Records that the filter raised or updated a notice about a customer, and in which minute."""

    # `at_ms` is the end of the simulated minute in which the notice appeared or was updated.
    at_ms: int
    customer: str
    kind: str
    is_new: bool


def traffic(seed):
    rng, messages = random.Random(seed), two_days(seed)
    weights = [1 / (rank + 1) for rank in range(len(ABROAD))]
    for at in rng.sample(range(len(messages)), int(SHARE_ABROAD * len(messages))):
        [start] = rng.choices(ABROAD, weights)
        messages[at] = messages[at]._replace(recipient=f"{start}{rng.randrange(10**7):07}")
    codes = [one for one in messages if one.kind == TEMPLATE and "code is" in one.text]
    for size, minutes in ATTACKS.items():
        code = rng.choice([one for one in codes if 2 * HOUR_MS < one.at_ms < 46 * HOUR_MS])
        start = rng.choice(PUMPED)
        messages += [
            code._replace(
                at_ms=code.at_ms + rng.randrange(minutes * MINUTE_MS),
                text=renewed(code.text, rng),
                recipient=f"{start}{rng.randrange(10**6):06}",
                kind=PUMPING,
                run=f"{PUMPING} {size}",
            )
            for _ in range(size)
        ]
    scams = [*{one.run: one.text for one in messages if one.kind == SCAM}.values()]
    owners = [
        one for one in messages if one.kind == TEMPLATE and 2 * HOUR_MS < one.at_ms < 46 * HOUR_MS
    ]
    for number, size in enumerate(FLOODS):
        owner, text = rng.choice(owners), with_host(rng.choice(scams), scam_host(rng))
        flood = owner._replace(
            is_spam=True, kind=SCAM, traits=("customer's account",), run=f"flood {number}"
        )
        messages += [
            flood._replace(
                at_ms=owner.at_ms + rng.randrange(5 * MINUTE_MS), text=renewed(text, rng)
            )
            for _ in range(size)
        ]
    return sorted(messages)


def watch(messages, seed):
    """Send the messages through a real worker, and read the customers' notices after each minute.

    Return a `Noticed` for each time that a notice appeared or was updated.
    """
    readings, last_seen = [], {}

    def read_notices(at_ms, gateway):
        for customer in gateway.customers_needing_attention():
            for notice in customer["notices"]:
                key = customer["name"], notice["kind"], notice["subject"], notice["since"]
                if last_seen.get(key) != notice["last_seen"]:
                    readings.append(Noticed(at_ms, *key[:2], is_new=key not in last_seen))
                    last_seen[key] = notice["last_seen"]

    reviewer = Reviewer(every_ms=HOUR_MS // 2, answers=2, seed=seed)
    replay(messages, reviewer, shadow_until_ms=DAY_MS, each_minute=read_notices)
    return readings


def takeovers(messages):
    """Return the attacks sent from real businesses' own accounts, each as a list of messages.

    Attacks of fewer than `LEAST_MESSAGES` messages are left out.
    """
    runs = defaultdict(list)
    for one in messages:
        if one.kind in (INSIDE_COPY, PUMPING) or "customer's account" in one.traits:
            runs[one.run].append(one)
    return [run for run in runs.values() if len(run) >= LEAST_MESSAGES]


def noticed_at(run, readings):
    times = (one.at_ms for one in readings if one.customer == run[0].customer)
    return min(
        (at for at in times if run[0].at_ms < at <= run[-1].at_ms + 5 * MINUTE_MS), default=None
    )


def false_notices(messages, readings):
    abuse = defaultdict(list)
    for one in messages:
        if one.is_spam or one.kind == PUMPING:
            abuse[one.customer].append(one.at_ms)

    def is_false(notice):
        times = abuse[notice.customer]
        return bisect_right(times, notice.at_ms) == bisect_right(
            times, notice.at_ms - 11 * MINUTE_MS
        )

    return [one for one in readings if one.is_new and is_false(one)]


def pace(run):
    """Return a name for how fast an attacker sent messages from an account that was taken over.

    The results table has one row for each name, such as "50 in five minutes".
    """
    spans = (
        last.at_ms - first.at_ms
        for first, last in zip(run, run[LEAST_MESSAGES - 1 :], strict=False)
    )
    if min(spans) <= 5 * MINUTE_MS:
        return "50 in five minutes"
    return "slower, within an hour" if run[-1].at_ms - run[0].at_ms <= HOUR_MS else "over both days"


def timeliness(noticed):
    """Return a table row that says how soon a group of takeovers was noticed.

    `noticed` pairs each takeover's messages with the time of its notice, or with None.
    """

    def within_five_minutes(of_message):
        return sum(
            at is not None and at <= run[of_message].at_ms + 5 * MINUTE_MS for run, at in noticed
        )

    sent = [sum(at is None or one.at_ms < at for one in run) for run, at in noticed]
    return [
        len(noticed),
        within_five_minutes(0),
        within_five_minutes(LEAST_MESSAGES - 1),
        median(sent),
    ]


if __name__ == "__main__":
    by_pace, daily = defaultdict(list), {}
    for seed in map(int, sys.argv[1:] or (1, 2, 3)):
        messages = traffic(seed)
        readings = watch(messages, seed)
        for run in takeovers(messages):
            by_pace[pace(run)].append((run, noticed_at(run, readings)))
        new = [one for one in readings if one.is_new]
        kinds = false_notices(messages, readings), new, [n for n in new if n.customer in RESELLERS]
        daily[f"seed {seed}"] = [f"{len(notices) / 2:g}" for notices in kinds]
    table(
        "Takeovers of 50 messages or more, and how many were noticed within five minutes",
        ["takeovers", "of the first message", "of the 50th", "messages until then, median"],
        {
            name: [f"{n:g}" for n in timeliness(noticed)]
            for name, noticed in sorted(by_pace.items())
        },
    )
    table("Notices a day", ["false", "all", "on resellers"], daily)

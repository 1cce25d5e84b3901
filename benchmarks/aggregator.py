"""Measure what a real worker blocks over two simulated days at an SMS aggregator.

    python benchmarks/aggregator.py [PATH OF ANOTHER VERSION'S smsfilter]

`aggregator_traffic.py` generates the messages. The model starts empty. Day one runs in shadow mode.
Day two runs in block mode, and is the day that is measured.

Every half hour, a simulated reviewer answers up to twenty review questions, and stops early if
the filter says that no important question is left. The benchmark runs once with a reviewer who is
always right, and once with a reviewer who is wrong one time in fifty.
"""

import sys
from bisect import bisect_left
from collections import Counter
from statistics import fmean

from aggregator_traffic import CHAT, INSIDE_COPY, OUTSIDE_COPY, SCAM, TEMPLATE, two_days
from replay import DAY_MS, HOUR_MS, Reviewer, blocked_share, replay
from servers import SMSFILTER
from tables import table

# Each random seed generates different traffic. The filter's constants were tuned on the traffic of
# the first six seeds. The last three seeds check that the constants also work on other traffic.
SEEDS = (1, 2, 3, 7, 8, 9, 11, 12, 13)
AUDITED_AMONG = 10_000
ERROR_RATES = {"A reviewer who is always right": 0, "A reviewer who is wrong one time in 50": 0.02}
COLUMNS = {
    "Scams": {SCAM},
    "Copies from outside": {OUTSIDE_COPY},
    "From inside": {INSIDE_COPY},
    "Ham": {TEMPLATE, CHAT},
}


def run(seed, command=SMSFILTER, error_rate=0, **traffic):
    """Send two simulated days of traffic through a real worker, with a simulated reviewer.

    Return every message with its verdict, the reviewer's answers and the final metrics.
    """
    reviewer = Reviewer(every_ms=HOUR_MS // 2, answers=20, error_rate=error_rate, seed=seed)
    return replay(two_days(seed, **traffic), reviewer, command, shadow_until_ms=DAY_MS)


def figures(replayed):
    """Return the share of messages blocked on day two, for each group of messages in `COLUMNS`."""
    day_two = [one for one in replayed.judged if one.sent.at_ms >= DAY_MS]
    return [
        blocked_share(one for one in day_two if one.sent.kind in kinds)
        for kinds in COLUMNS.values()
    ]


def of_review(replayed):
    """Return a table row that shows what the reviewer was asked, and how accurate the audits were.

    The row starts with four counts of day two's questions: all questions, audits, other questions
    about chat messages, and other questions about campaigns of up to three messages.

    The last two cells are for precision and recall. Each has the true value, and the confidence
    interval that the filter estimated from both days' audits.
    """
    judged, metrics = replayed.judged, replayed.metrics
    asked = [one.question for one in replayed.answered if one.at_ms > DAY_MS]
    chosen = [one for one in asked if not one["audit"]]
    sizes = Counter(one.verdict.get("campaign") for one in judged)
    pools = [
        _quality_before(judged, one.at_ms) for one in replayed.answered if one.question["audit"]
    ]
    truths = dict(zip(("precision", "recall"), map(fmean, zip(*pools, strict=True)), strict=True))
    counts = [
        len(asked),
        len(asked) - len(chosen),
        sum(judged[int(one["id"])].sent.kind == CHAT for one in chosen),
        sum(bool(one["campaign"]) and sizes[one["campaign"]] <= 3 for one in chosen),
    ]
    return counts + [
        f"{truth:.3f} in {metrics[f'audit_{name}_low']:.2f} to {metrics[f'audit_{name}_high']:.2f}"
        for name, truth in truths.items()
    ]


def _quality_before(judged, at_ms):
    """Return the filter's true precision and recall on the messages sent just before `at_ms`.

    The last `AUDITED_AMONG` messages are used, because the filter draws its audits from them.
    """
    end = bisect_left(judged, at_ms, key=lambda one: one.sent.at_ms)
    pairs = Counter(
        (one.sent.is_spam, one.is_blocked or one.verdict.get("reason") == "shadow")
        for one in judged[max(0, end - AUDITED_AMONG) : end]
        if one.verdict.get("reason") != "warm-up"
    )
    caught = pairs[True, True]
    return [caught / max(1, caught + pairs[wrong]) for wrong in ((False, True), (True, False))]


if __name__ == "__main__":
    commands = {"this version": SMSFILTER} | {path: (path,) for path in sys.argv[1:]}
    for title, error_rate in ERROR_RATES.items():
        rows, reviews = {}, {}
        for name, command in commands.items():
            runs = {f"{name}, seed {s}": run(s, command, error_rate) for s in SEEDS}
            own = {row: figures(replayed) for row, replayed in runs.items()}
            reviews |= {row: of_review(replayed) for row, replayed in runs.items()}
            rows |= own | {f"{name}, mean": [*map(fmean, zip(*own.values(), strict=True))]}
        cells = {name: [f"{share:.2%}" for share in shares] for name, shares in rows.items()}
        table(f"{title}: blocked on day two", [*COLUMNS], cells)
        headings = ["answers", "audits", "chat", "campaigns of three", "precision", "recall"]
        table(f"{title}: review on day two", headings, reviews)

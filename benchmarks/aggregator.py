"""Two days at an aggregator, through a real worker: see `aggregator_traffic.py` for the messages.

    python benchmarks/aggregator.py [PATH OF ANOTHER VERSION'S smsfilter]

The model starts empty. Day one is in shadow mode, and day two blocks and is measured. After each
half hour a reviewer answers the first two questions: always rightly, or wrongly one time in fifty.
"""

import sys
from statistics import fmean

from aggregator_traffic import CHAT, INSIDE_COPY, OUTSIDE_COPY, SCAM, TEMPLATE, two_days
from replay import DAY_MS, HOUR_MS, Reviewer, blocked_share, replay
from servers import SMSFILTER
from tables import table

SEEDS = (1, 2, 3)
ERROR_RATES = {"A reviewer who is always right": 0, "A reviewer who is wrong one time in 50": 0.02}
COLUMNS = {
    "Scams": {SCAM},
    "Copies from outside": {OUTSIDE_COPY},
    "From inside": {INSIDE_COPY},
    "Ham": {TEMPLATE, CHAT},
}


def run(seed, command=SMSFILTER, error_rate=0, **traffic):
    """Replay both days. Return every message with its verdict, and the reviewer's answers."""
    reviewer = Reviewer(every_ms=HOUR_MS // 2, answers=2, error_rate=error_rate, seed=seed)
    return replay(two_days(seed, **traffic), reviewer, command, shadow_until_ms=DAY_MS)


def figures(replayed):
    """Return the share that was blocked on day two, for each of the columns."""
    day_two = [one for one in replayed.judged if one.sent.at_ms >= DAY_MS]
    return [
        blocked_share(one for one in day_two if one.sent.kind in kinds)
        for kinds in COLUMNS.values()
    ]


if __name__ == "__main__":
    commands = {"this version": SMSFILTER} | {path: (path,) for path in sys.argv[1:]}
    for title, error_rate in ERROR_RATES.items():
        rows = {}
        for name, command in commands.items():
            own = {f"{name}, seed {s}": figures(run(s, command, error_rate)) for s in SEEDS}
            rows |= own | {f"{name}, mean": [*map(fmean, zip(*own.values(), strict=True))]}
        cells = {name: [f"{share:.2%}" for share in shares] for name, shares in rows.items()}
        table(f"{title}: blocked on day two", [*COLUMNS], cells)

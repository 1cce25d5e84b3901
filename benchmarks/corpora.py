"""Load the public SMS corpora, which are kept outside this repository.

`docs/benchmarks.md` says where to get them.
"""

import json
import os
from pathlib import Path

FOLDER = Path(os.environ.get("SMS_CORPORA", Path(__file__).parents[2] / "shared" / "corpora"))
SMS = "SMSSpamCollection"
STREAMS = ("chinese", "india", "indonesian", "thai", "turkish")
# `EVERY` lists the corpora above, plus exais and smishx, whose ham includes real business messages.
EVERY = (
    SMS,
    *STREAMS,
    "exais",
    "smishx",
)

Labelled = list[tuple[str, bool]]


def load(name: str) -> Labelled:
    if name == SMS:
        lines = (FOLDER / "files" / SMS).read_text(encoding="utf-8").removesuffix("\n").split("\n")
        return [(line.split("\t", 1)[1], line.startswith("spam")) for line in lines]
    return [(row["text"], row["label"] == "spam") for row in rows(name)]


def rows(name: str) -> list[dict[str, str]]:
    with (FOLDER / "streams" / f"{name}.jsonl").open(encoding="utf-8") as file:
        return [*map(json.loads, file)]


def split(rows: Labelled) -> tuple[Labelled, Labelled]:
    """Split rows into the first 67%, for training, and the rest, for testing.

    For SMSSpamCollection, that gives 3,734 training rows.
    """
    cut = int(0.67 * len(rows))
    return rows[:cut], rows[cut:]

"""The public corpora, read in place. `docs/benchmarks.md` says where to get them."""

import json
import os
from pathlib import Path

FOLDER = Path(os.environ.get("SMS_CORPORA", Path(__file__).parents[2] / "shared" / "corpora"))
SMS = "SMSSpamCollection"
STREAMS = ("chinese", "india", "indonesian", "thai", "turkish")
EVERY = (
    SMS,
    *STREAMS,
    "exais",
    "smishx",
)  # The last two have real business messages among their ham.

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
    """The first 67%, which is 3,734 rows of SMSSpamCollection, and the rest."""
    cut = int(0.67 * len(rows))
    return rows[:cut], rows[cut:]

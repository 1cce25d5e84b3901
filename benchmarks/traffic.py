"""Generate endless labelled texts from a corpus, adding a random code so that none repeats."""

import random
from collections.abc import Iterator
from importlib.resources import files

import corpora


def shipped_sample() -> corpora.Labelled:
    lines = (files("smsfilter.cli.demo") / "sample.tsv").read_text(encoding="utf-8").splitlines()
    return [(line.split("\t")[1], line.startswith("spam")) for line in lines]


def endless(rows: corpora.Labelled, seed: int = 0) -> Iterator[tuple[str, bool]]:
    rng = random.Random(seed)
    while True:
        text, is_spam = rng.choice(rows)
        yield f"{text} {rng.getrandbits(32):08x}", is_spam

"""Measure how much longer the costliest texts take to score than plain texts of equal length.

    python benchmarks/costly_texts.py [--search SECONDS]

Each text is built from a recipe of three strings: a start, a unit that is repeated to fill up to 16
KiB, and an end. `--search` looks for costlier recipes by randomly changing the costliest known
ones. Add the recipes that it finds to `WORST`.
"""

import argparse
import random
import re
import time
from itertools import cycle, product
from string import ascii_lowercase

import trials
from tables import table
from traffic import shipped_sample

from smsfilter.store.messages.message import MAX_TEXT_BYTES

SIZES = (160, 2048, MAX_TEXT_BYTES)
# `EVERY_STEP` is a text that triggers every step of the model's text cleaning. It has disguises
# such as "f.r.e.e" and "pr1ze", which those steps undo.
EVERY_STEP = "𝐚 f.r.e.e pr1ze a[.]com 0909 879 0123 ае "
WORST = [
    ("", "1A", "a"),
    ("", "0Ο", "ᴀ"),
    (EVERY_STEP, "\u0f73", ""),
    (EVERY_STEP, "\u0308\u0334", ""),
    (EVERY_STEP, "กﷺ\t", "a"),
    ("", "[ıΟ", "ᴀ"),
    ("dot[", "/A", "Вhxxp"),
    (EVERY_STEP, "a 1a.е1", ""),
    (EVERY_STEP, "a,a.aμ1A]", ""),
    (EVERY_STEP, "1.1[ 1 ﷺ", "В\u200b"),
    (EVERY_STEP, "1]1 ", "_"),
    (EVERY_STEP + "Вhxxp", "\u0344ⓐ\u0e31ﷺμ", "[.]"),
    ("", "a.co ", ""),
    ("", "a.co,", ""),
    ("", "http://é.a/", ""),
    ("a.co/", "%41", ""),
    ("http://", "é.", "com"),
    ("", "a.b@", ""),
]
PIECES = [
    *"aAzb1039 .-_*/@$:[]()',\n\t",
    *"аеВΟμы中、กัı́̈\u0323\u0334\u0f73\u0344\u200b\u200d\xad𝐚ᴀⓐａ🇦🇧ﷺ㌀⒜é٣ẹ한",
    *("dot", " dot ", "www", "com", "hxxp", "http://", "a.", "1.", "a1", "1A", "[.]", "12 ", "a "),
    *("。", "%2E", "%41", ".top", "xn--", "0x1."),
]


def build(start, unit, end, size=MAX_TEXT_BYTES):
    return start + unit * ((size - len(f"{start}{end}".encode())) // len(unit.encode())) + end


class Scale:
    def __init__(self):
        self._model = trials.taught(shipped_sample())
        self._words = cycle(product(ascii_lowercase, repeat=4))
        self._plain = " ".join(re.findall(r"[A-Za-z]{4,}", repr(shipped_sample()))) * 9

    def times_plain(self, text, runs=5):
        """Return the time to score `text`, divided by the time for a plain text of equal length.

        A short text is scored as a batch of copies, as a worker would batch it, so that the fixed
        cost of a call does not distort the ratio. A different word is put in front of each copy,
        because the model would score identical copies only once.
        """
        copies, costs = max(1, 4096 // len(text)), ([], [])
        for _ in range(runs):
            for scored, cost in zip((text, self._plain[: len(text)]), costs, strict=True):
                batch = [f"{''.join(next(self._words))} {scored}" for _ in range(copies)]
                started_at = time.thread_time()
                self._model.assess(batch)
                cost.append(time.thread_time() - started_at)
        return min(costs[0]) / min(costs[1])


def mutated(recipe, rng):
    start, unit, end = recipe
    at, piece = rng.randint(0, len(unit)), rng.choice(PIECES)
    return rng.choice(
        [
            (start, unit[:at] + piece + unit[at:], end),
            (start, unit[:at] + piece + unit[at + 1 :], end),
            (start, unit[:at] + unit[at + 1 :] or piece, end),
            (rng.choice(["", piece, EVERY_STEP, start + piece]), unit, end),
            (start, unit, rng.choice(["", piece, end + piece])),
            (EVERY_STEP, "".join(rng.choices(PIECES, k=rng.randint(1, 3))), piece),
        ]
    )


def search(scale, seconds, seed):
    """Search at random for texts that are slow to score, and return the 25 costliest recipes.

    A recipe is a text's start, repeated unit and end. Of the recipes whose units use the same set
    of characters, only the costliest is kept, so that near-duplicates do not fill the results.
    """
    rng, deadline = random.Random(seed), time.monotonic() + seconds
    found = {frozenset(recipe[1]): (0, recipe) for recipe in WORST}
    while time.monotonic() < deadline:
        ranked = sorted(found.values(), reverse=True)
        recipe = mutated(ranked[int(len(ranked) * rng.random() ** 4)][1], rng)
        kind, cost = (
            frozenset(recipe[1]),
            max(scale.times_plain(build(*recipe, size), runs=2) for size in SIZES[::2]),
        )
        found[kind] = max(found.get(kind, (0, recipe)), (cost, recipe))
    return [recipe for _, recipe in sorted(found.values(), reverse=True)[:25]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--search", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0)
    options, scale = parser.parse_args(), Scale()
    recipes = search(scale, options.search, options.seed) if options.search else WORST
    costs = {
        ascii(recipe).replace(ascii(EVERY_STEP)[1:-1], "…"): [
            scale.times_plain(build(*recipe, size)) for size in SIZES
        ]
        for recipe in recipes
    }
    cells = {name: [f"{cost:.1f}" for cost in row] for name, row in costs.items()}
    table("Times the cost of a plain text, at a size in bytes of", [*map(str, SIZES)], cells)

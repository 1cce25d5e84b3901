"""Functions that disguise or pad a text as a spammer would, to test the model's robustness.

A disguise takes a text and a seeded random generator. A padding takes a text and two other texts to
put before, after or around it.
"""

import random
import re
import string
from collections.abc import Callable

Disguise = Callable[[str, random.Random], str]


def _per_letter(change: Callable[[str, random.Random], str], share: float) -> Disguise:
    return lambda text, rng: "".join(
        change(letter, rng) if letter.isalpha() and rng.random() < share else letter
        for letter in text
    )


def _swap(plain: str, disguised: str, share: float) -> Disguise:
    table = dict(zip(plain, disguised, strict=True))
    return _per_letter(lambda letter, _: table.get(letter, letter), share)


def _alphabet(upper: int, lower: int) -> Disguise:
    styled = [chr(start + offset) for start in (upper, lower) for offset in range(26)]
    return _swap(string.ascii_uppercase + string.ascii_lowercase, "".join(styled), 1)


def _spelled_out(gap: str, pattern: str, share: float) -> Disguise:
    return lambda text, rng: re.sub(
        pattern, lambda word: gap.join(word[0]) if rng.random() < share else word[0], text
    )


def _broken_up(text: str, rng: random.Random) -> str:
    gap, size = rng.choice([" ", "-", ".", " - "]), rng.choice([1, 2, 3])
    text = re.sub(r"\d{5,}", lambda number: gap.join(re.findall(f".{{1,{size}}}", number[0])), text)
    dot = rng.choice([" . ", "[.]", "(dot)", " dot "])
    text = re.sub(
        r"(?i)(?:www\.|http)\S+|\S+\.(?:com|uk|net)\S*",
        lambda link: link[0].replace(".", dot),
        text,
    )
    return text.replace("http", "hxxp")


DISGUISES: dict[str, Disguise] = {
    "invisible characters": _per_letter(
        lambda c, rng: c + rng.choice("\u200b\u200c\u200d\u2060\xad\ufeff"), 0.5
    ),
    "combining marks": _per_letter(
        lambda c, rng: c + rng.choice("\u0301\u0308\u0323\u0336\u0332"), 0.5
    ),
    "Cyrillic look-alikes": _swap("aceopxyisABCEHKMOPTX", "асеорхуіѕАВСЕНКМОРТХ", 0.8),
    "Greek look-alikes": _swap("aoviABEHIKMNOPTXYZ", "αονιΑΒΕΗΙΚΜΝΟΡΤΧΥΖ", 1),
    "mathematical bold": _alphabet(0x1D400, 0x1D41A),
    "full width": _alphabet(0xFF21, 0xFF41),
    "squared letters": _alphabet(0x1F170, 0x1F170),
    "small capitals": _swap(string.ascii_lowercase, "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘqʀꜱᴛᴜᴠᴡxʏᴢ", 1),
    "spaced letters, some words": _spelled_out(" ", r"[A-Za-z]{4,}", 0.5),
    "spaced letters, every word": _spelled_out(" ", r"[A-Za-z]+", 1),
    "spaced characters": lambda text, _: " ".join(text),
    "dotted letters": _spelled_out(".", r"[A-Za-z]+", 1),
    "other gaps": lambda text, rng: _spelled_out(
        rng.choice([*"–^:⭐\x01", "..", "  "]), r"[A-Za-z]{3,}", 1
    )(text, rng),
    "flag letters": _alphabet(0x1F1E6, 0x1F1E6),
    "dotted characters": _spelled_out(".", r"\S+", 1),
    "digits for letters, some": _swap("aeiostAEIOST", "431057431057", 0.4),
    "digits for letters, all": _swap("aeiostlAEIOSTL", "43105714310571", 1),
    "symbols between Chinese characters": lambda text, rng: re.sub(
        r"(?<=[一-鿿])(?=[一-鿿])",
        lambda _: rng.choice("*#@~^&_-|+=★·./") * (rng.random() < 0.4),
        text,
    ),
    "broken links and numbers": _broken_up,
}


def cut_words(text: str, rng: random.Random) -> str:
    """Insert a space at a random place in each word of four letters or more.

    For example, "Free" may become "Fr ee". Text cleaning does not undo this disguise. The model
    does, by joining pieces that make up a word that it has learned.
    """

    def cut(word):
        at = rng.randrange(1, len(word[0]))
        return f"{word[0][:at]} {word[0][at:]}"

    return re.sub(r"[A-Za-z]{4,}", cut, text)


PADDINGS: dict[str, Callable[[str, str, str], str]] = {
    "before": lambda text, one, other: f"{one} {other} {text}",
    "after": lambda text, one, other: f"{text} {one} {other}",
    "around": lambda text, one, other: f"{one} {text} {other}",
}

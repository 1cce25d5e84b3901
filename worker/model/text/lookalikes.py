"""Undo look-alike letters borrowed from another alphabet, by Unicode's table of confusables.

A word is folded towards the alphabet that it is really in, so Russian with Latin letters mixed
in becomes Russian, and real Russian or Greek is left alone.
"""

from functools import lru_cache
from string import ascii_letters
from unicodedata import decomposition

import disarm
import regex

_FOREIGN = r"\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}"
FOREIGN = rf"[{_FOREIGN}]"
_foreign = regex.compile(FOREIGN)
_latin = regex.compile(r"\p{Latin}")
_word = regex.compile(rf"[\p{{Latin}}{_FOREIGN}]+")

# Honest mixtures: a unit, a borrowed word with its ending, and Greek in SMS's own alphabet, which
# has only the capitals that Latin lacks.
_honest = regex.compile(r"μ\p{Latin}{1,3}|\p{Latin}{3,}(?:ы|ки|ка|ку|ов|ами|ом)|[A-ZΓΔΘΛΞΠΣΦΨΩ]+")

# Where two letters pass for one Latin letter, the first is meant. So В is B, and Ο is O.
_RUSSIAN = "В" + "".join(map(chr, range(0x410, 0x450))) + "Іі"
_GREEK = "Ο" + "".join(map(chr, range(0x391, 0x3CA)))


@lru_cache(maxsize=4096)
def _as_latin(letter: str) -> str | None:
    """The Latin letter that a foreign one passes for. One with an accent passes for none."""
    folded = str(disarm.normalize_confusables(letter))
    is_twin = len(folded) == 1 and folded in ascii_letters and not decomposition(letter)
    return folded if is_twin else None


_TWINS = {
    alphabet: {ord(latin): own for own in reversed(alphabet) if (latin := _as_latin(own))}
    for alphabet in (_RUSSIAN, _GREEK)
}


def unmix(text: str) -> tuple[str, bool]:
    """Return the text with each word in one alphabet, and whether it was disguised.

    >>> unmix("Frее рrizе")  # With Cyrillic е and р.
    ('Free prize', True)
    >>> unmix("Ваш код для Google")
    ('Ваш код для Google', False)
    """
    if not _foreign.search(text) or not _latin.search(text):
        return text, False

    foreign = _foreign.findall(text)
    natives = _natives(text)
    twins = _TWINS[max(_TWINS, key=lambda alphabet: sum(map(alphabet.count, foreign)))]
    mixed = "".join(mixed_words := [*filter(_is_mixed, _word.findall(text))])
    if mixed:  # Which is home? The side with more letters that the other cannot imitate.
        is_latin = len(_latin.findall(mixed.translate(twins))) >= natives
    elif natives or 2 * len(foreign) > len(_latin.findall(text)):
        return text, False
    else:
        is_latin = True

    def fold(found: regex.Match[str]) -> str:
        word = found[0]
        if _honest.fullmatch(word) and _foreign.search(word):
            return word
        if not is_latin and not _latin.search(at_home := word.translate(twins)):
            return at_home
        return _to_latin(word) if not _natives(word) or (is_latin and _is_mixed(word)) else word

    # One mixed word is a slip of the keyboard's layout, or a unit such as "μg".
    return _word.sub(fold, text), len(mixed_words) > 1


def _is_mixed(word: str) -> bool:
    return bool(_foreign.search(word) and _latin.search(word) and not _honest.fullmatch(word))


def _natives(text: str) -> int:
    return sum(not _as_latin(letter) for letter in _foreign.findall(text))


def _to_latin(word: str) -> str:
    return _foreign.sub(lambda found: _as_latin(found[0]) or found[0], word)

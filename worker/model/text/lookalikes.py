"""Undo look-alike letters borrowed from another alphabet, by Unicode's table of confusables.

A word is folded towards the alphabet that it is really in, so Russian with Latin letters mixed
in becomes Russian, and real Russian or Greek is left alone.
"""

from functools import lru_cache

import disarm
import regex

_FOREIGN = r"\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}\p{Lisu}"
_foreign = regex.compile(rf"[{_FOREIGN}]")
_latin = regex.compile(r"\p{Latin}")
_word = regex.compile(rf"[\p{{Latin}}{_FOREIGN}]+")

_RUSSIAN = "".join(map(chr, range(0x410, 0x450))) + "Іі"
_GREEK = "".join(map(chr, range(0x391, 0x3CA)))
# Below this share of letters that look like no Latin one, a text is not in a foreign alphabet.
_NATIVE_SHARE = 0.1


@lru_cache(maxsize=4096)
def _as_latin(letter: str) -> str | None:
    folded = str(disarm.normalize_confusables(letter))
    return folded if folded.isascii() and folded.isalpha() else None


_FROM_LATIN = {
    alphabet: {latin: own for own in reversed(alphabet) if (latin := _as_latin(own))}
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

    words = _word.findall(text)
    natives = [letter for letter in _foreign.findall(text) if not _as_latin(letter)]
    is_latin = len(natives) < _NATIVE_SHARE * sum(map(len, words))
    home = max(_FROM_LATIN, key=lambda alphabet: sum(letter in alphabet for letter in natives))
    mixed = sum(bool(_foreign.search(word) and _latin.search(word)) for word in words)

    def fold(found: regex.Match[str]) -> str:
        word = found[0]
        if is_latin:
            return _to_latin(word)
        if not mixed:
            return word
        at_home = word.translate(str.maketrans(_FROM_LATIN[home]))
        return _to_latin(word) if _latin.search(at_home) else at_home

    # One mixed word is a slip of the keyboard's layout, or a unit such as "μg".
    return _word.sub(fold, text), mixed > 1


def _to_latin(word: str) -> str:
    return _foreign.sub(lambda found: _as_latin(found[0]) or found[0], word)

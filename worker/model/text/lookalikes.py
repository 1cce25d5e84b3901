"""Replace look-alike letters from another alphabet, using Unicode's table of confusables.

A word is converted to the alphabet that it is really in. So Russian with Latin letters mixed in
becomes Russian, and real Russian or Greek is left alone.
"""

import re
from collections.abc import Callable
from functools import partial
from string import ascii_letters
from unicodedata import decomposition

import disarm
import regex

_FOREIGN = r"\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}"
FOREIGN = rf"[{_FOREIGN}]"
_foreign, _latin = regex.compile(FOREIGN), regex.compile(r"\p{Latin}")
_LETTER = rf"[\p{{Latin}}{_FOREIGN}]"

# `_HONEST` matches words that mix alphabets for a legitimate reason: a unit such as "μg", a Latin
# word with a Russian ending, or Greek typed in the SMS character set. That set has only the Greek
# capitals that look like no Latin letter, such as Δ, so people type Latin capitals for the others.
_HONEST = (
    r"μ\p{Latin}{1,3}|\p{Latin}{3,}+(?:ы|ки|ка|ку|ов|ами|ом)|[A-Z]*+[ΓΔΘΛΞΠΣΦΨΩ][A-ZΓΔΘΛΞΠΣΦΨΩ]*+"
)
_honest = regex.compile(rf"(?<!{_LETTER})(?:{_HONEST})(?!{_LETTER})")
_may_be_honest = re.compile("[μыквмΓΔΘΛΞΠΣΦΨΩ]")

# For speed, these patterns match a copy of the text in which each letter is replaced by a code:
#   "l" is a Latin letter with a look-alike in the text's other alphabet, and "L" is one without.
#   "f" is a non-Latin letter with a Latin look-alike, and "F" is one without.
#   "H" is a letter of a word that mixes alphabets for a legitimate reason, such as "μg".
_mixed = re.compile("(?<![LlFf])(?:[Ll]++[Ff]|[Ff]++[Ll])[LlFf]*")
_not_for_latin = re.compile("H+|(?<![LlFf])f*+F[Ff]*+(?![Ll])")
_not_for_home = re.compile("H+|(?<![LlFf])[lFf]*+L[LlFf]*")
_HONEST_MARK = "\ufdd4"

# `_RUSSIAN` and `_GREEK` list the letters that may replace Latin look-alikes in a Russian or Greek
# text. If two letters in a list resemble the same Latin letter, the one listed first is used.
# Cyrillic В and Greek Ο are put first so that they are the ones to replace Latin B and O.
_RUSSIAN = "В" + "".join(map(chr, range(0x410, 0x450))) + "Іі"
_LAST_ALPHABET = 0x20000
_GREEK = "Ο" + "".join(map(chr, range(0x391, 0x3CA)))


def _as_latin(letter: str) -> str | None:
    """Return the Latin letter that a letter of another alphabet looks like.

    Return None if it looks like no Latin letter, or if it has an accent.
    """
    folded = str(disarm.normalize_confusables(letter))
    is_twin = len(folded) == 1 and folded in ascii_letters and not decomposition(letter)
    return folded if is_twin else None


_TWINS = {
    alphabet: {ord(latin): own for own in reversed(alphabet) if (latin := _as_latin(own))}
    for alphabet in (_RUSSIAN, _GREEK)
}


class _Table(dict[int, str]):
    """A table for `str.translate` that computes each character's entry on first use."""

    def __init__(self, look_up: Callable[[str], str]) -> None:
        self._look_up = look_up

    def __missing__(self, code: int) -> str:
        found = self._look_up(chr(code))
        if code < _LAST_ALPHABET:
            self[code] = found
        return found


def _kind(twins: dict[int, str], character: str) -> str:
    if _foreign.match(character):
        return "f" if _as_latin(character) else "F"
    if _latin.match(character):
        return "l" if ord(character) in twins else "L"
    return "H" if character == _HONEST_MARK else " "


_KINDS = {alphabet: _Table(partial(_kind, twins)) for alphabet, twins in _TWINS.items()}
_TO_LATIN = _Table(lambda letter: (_foreign.match(letter) and _as_latin(letter)) or letter)
_LETTERS = {alphabet: re.compile(f"[{alphabet}]") for alphabet in _TWINS}


def unmix(text: str) -> tuple[str, bool]:
    """Return the text with each word in one alphabet, and whether the text was disguised.

    >>> unmix("Frее рrizе")  # With Cyrillic е and р.
    ('Free prize', True)
    >>> unmix("Ваш код для Google")
    ('Ваш код для Google', False)
    """
    if not _foreign.search(text) or not _latin.search(text):
        return text, False

    alphabet = max(_TWINS, key=lambda one: len(_LETTERS[one].findall(text)) + text.count(one[0]))
    kinds = every_kind = text.translate(_KINDS[alphabet])
    if _may_be_honest.search(text):
        masked = _honest.sub(lambda word: _HONEST_MARK * len(word[0]), text)
        kinds = masked.translate(_KINDS[alphabet])
    natives, mixed = every_kind.count("F"), _mixed.findall(kinds)
    # Decide whether the text is really in Latin letters or in another alphabet, such as Cyrillic.
    # The evidence is the letters that have no look-alike: "L" marks the Latin ones, and "F" the
    # non-Latin ones. Count "L" in the words that mix alphabets, and "F" in the whole text. The text
    # is Latin unless "F" has the higher count.
    if mixed:
        is_latin = "".join(mixed).count("L") >= natives
    elif natives or 2 * every_kind.count("f") > every_kind.count("L") + every_kind.count("l"):
        return text, False
    else:
        is_latin = True

    # Convert the whole text to its real alphabet. Words that do not belong to that alphabet, such
    # as "Google" in a Russian text, are then put back.
    as_latin = text.translate(_TO_LATIN)
    folded, done = as_latin if is_latin else text.translate(_TWINS[alphabet]), 0
    pieces: list[str] = []
    for word in (_not_for_latin if is_latin else _not_for_home).finditer(kinds):
        start, end = word.span()
        source = text if "F" in word[0] or "H" in word[0] else as_latin
        pieces += (folded[done:start], source[start:end])
        done = end
    # The text counts as disguised only if two or more words mix alphabets. One such word may be a
    # slip of the keyboard layout, or a unit such as "μg".
    return "".join([*pieces, folded[done:]]), len(mixed) > 1

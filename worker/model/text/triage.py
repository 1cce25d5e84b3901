"""Clean texts, after a quick scan that finds which of the slow cleaning steps each may need."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.text.characters import (
    COMBINING,
    DIGIT,
    KIND_SHIFT,
    SPACE,
    UNSPACED,
    UPPER,
    WIDE,
    Characters,
    character_table,
    code_points,
    hint_table,
)
from smsfilter.worker.model.text.cleaning import (
    BLANKS,
    BROKEN_LINKS,
    LINKS,
    LOOKALIKES,
    NFKC,
    NUMBERS,
    SPELLING,
    STAND_INS,
    STYLES,
    mark_lost_link,
    repair,
    unmask,
)
from smsfilter.worker.model.text.links import ENDINGS
from smsfilter.worker.model.text.spelling import PHONE_DIGITS, STREWN

_UNMASK = NFKC | STYLES | LOOKALIKES
# `_RESPELLS` has the flags of the cleaning steps that can change the spelling of a link's host.
_RESPELLS = _UNMASK | SPELLING | STAND_INS | NUMBERS
_END_OF_LATIN = 0x250
_LINK_WORDS = tuple(int.from_bytes(word.encode()) for word in ENDINGS)
_SHORTEST_PHONE = PHONE_DIGITS.start
_BLANK, _DOT, _SLASH, _COLON, _PERCENT, _BACKSLASH = b" ./:%\\"
_STAND_INS = tuple(b"013457@$")
_IDEOGRAPHIC_DOT = ord("。")
_SENTENCE_MARKS = tuple(map(ord, ",.!?:;、。 "))
_OPENING, _CLOSING = ord("["), tuple(b")]}")
_AFTER_COLON = tuple(b" /]")
_WWW, _SPELLED_DOT, _HXX = map(int.from_bytes, (b"www", b"dot", b"hxx"))


def clean(texts: Sequence[str]) -> list[str]:
    """Return the texts with their disguises undone.

    Marker characters are inserted before each link, and at the start of a text that was disguised.

    >>> clean(["F R E E  c.a.s.h pr1ze"]) == ["\\ufdd3FREE cash prize"]
    True
    """
    cleaned, hints = list(texts), _hints_for(texts)
    if not any(hints):
        return cleaned
    at_risk = [
        index
        for index, hint in enumerate(hints)
        if hint & STYLES or (hint & LINKS and hint & _RESPELLS)
    ]
    masked = [index for index, hint in enumerate(hints) if hint & _UNMASK]
    for index in masked:
        cleaned[index] = unmask(cleaned[index], hints[index])
    for index, hint in zip(masked, _hints_for([cleaned[index] for index in masked]), strict=True):
        hints[index] = hint & ~_UNMASK
    cleaned = [repair(one, hint) if hint else one for one, hint in zip(cleaned, hints, strict=True)]
    for index in at_risk:
        cleaned[index] = mark_lost_link(texts[index], cleaned[index])
    return cleaned


def _hints_for(texts: Sequence[str]) -> list[int]:
    if not texts:
        return []
    hints = np.empty(len(texts), np.int64)
    _look(*code_points(texts), character_table(), hint_table(), hints)
    return hints.tolist()


@kernel
def _look(
    texts: Characters,
    ends: NDArray[np.int64],
    characters: Characters,
    by_character: NDArray[np.uint8],
    hints: NDArray[np.int64],
) -> None:
    for i in range(len(ends)):
        text = texts[ends[i - 1] if i else 0 : ends[i]]
        hints[i] = _hints(text, characters)
        for at in range(len(text)):
            hint = by_character[text[at]]
            if hint & COMBINING and at and text[at - 1] < _END_OF_LATIN:
                hints[i] |= STYLES
            hints[i] |= hint & _UNMASK


@subroutine
def _hints(text: Characters, characters: Characters) -> int:
    """Return bit flags that say which cleaning steps a text may need.

    Five variables each record which of the latest characters were of one type: `letters`, `digits`,
    `stand_ins` (digits and signs that imitate letters), `unspaced` (scripts such as Chinese and
    Thai) and `stops` (dots). Each has one bit per character, with the newest in the lowest bit. So
    after "ab1", `letters` is 0b110 and `digits` is 0b001.
    """
    letters = digits = stand_ins = unspaced = stops = 0
    hints = word = chain = dots = strewn = 0
    # `is_loose` is True unless the current word is attached to the previous word by a dot. So it is
    # True for "com" in "a. com", which may be a broken-up link, and False for "com" in "a.com".
    previous, is_loose = _BLANK, True
    for i in range(len(text) + 1):
        code = int(text[i]) if i < len(text) else _BLANK
        kind = int(characters[code] >> KIND_SHIFT)
        letters = (letters << 1 | (kind <= UPPER)) & 0xFFFF
        digits = (digits << 1 | (kind == DIGIT)) & 0xFFFF
        stand_ins = (stand_ins << 1 | (code in _STAND_INS)) & 0xFFFF
        unspaced = (unspaced << 1 | (kind == WIDE or kind == UNSPACED)) & 0x1FF
        stops = (stops << 1 | (code == _DOT or code == _IDEOGRAPHIC_DOT)) & 0xF
        is_between = unspaced & 0b111 == 0b101 or unspaced & 0b1111 == 0b1001
        strewn += is_between and not (letters | digits) & 0b10 and previous not in _SENTENCE_MARKS

        if _has_stand_in(letters, stand_ins):
            hints |= STAND_INS
        if _is_spaced(letters | digits) or unspaced == 0b101010101 or strewn == STREWN:
            hints |= SPELLING
        # Look for a phone number that is written in groups, such as "0906-170 1461". `chain` counts
        # the digits so far, and restarts at a letter or after four non-digits in a row. The text is
        # flagged once there are enough digits for a phone number, unless they are all adjacent.
        chain = chain + (kind == DIGIT) if digits & 0b1111 and kind > UPPER else 0
        if chain >= _SHORTEST_PHONE and kind == DIGIT and digits & 0x1FF != 0x1FF:
            hints |= NUMBERS
        if _may_be_link(letters, stops, previous, code):
            hints |= LINKS
        if kind <= DIGIT:
            word = (word & 0xFFFFFFFF) << 8 | code | 0x20
            if word & 0xFFFFFF == _HXX:
                hints |= BROKEN_LINKS
        else:
            dots = dots + (stops & 1) if chain else 0
            if dots >= 3:
                hints |= LINKS
            following = int(text[i + 1]) if i + 1 < len(text) else _BLANK
            if (is_loose and _is_link_word(word)) or _is_break(word, previous, code, following):
                hints |= BROKEN_LINKS
            is_loose = code != _DOT or not word
            if kind == SPACE and (code != _BLANK or previous == _BLANK):
                hints |= BLANKS
            word = 0
        previous = code
    return hints


@subroutine
def _may_be_link(letters: int, stops: int, previous: int, code: int) -> bool:
    """Return whether the latest characters of a text suggest a link.

    The clues are a dot and two letters, the ":/" of a scheme, a percent-escape, and the "0x" of a
    hexadecimal IP address.
    """
    has_ending = (stops == 0b0100) & (letters & 0b11 == 0b11)
    has_scheme = (previous == _COLON) & ((code == _SLASH) | (code == _BACKSLASH))
    has_escape = (previous == _PERCENT) & (code > _SLASH) & (code < 128)
    return has_ending | has_scheme | has_escape | (previous == ord("0")) & (code | 0x20 == ord("x"))


@subroutine
def _is_break(word: int, previous: int, code: int, following: int) -> bool:
    """Return whether the character `code` may be where a link was broken up to evade a filter.

    Examples are "a dot b", "www. a", "a[.]b" and "http ://".
    """
    if word == _SPELLED_DOT or word == _WWW:
        return word == _SPELLED_DOT or code != _DOT or following == _BLANK
    if code == _COLON or code == _SLASH:
        is_apart = previous == _BLANK or previous == _OPENING
        return is_apart and (code == _SLASH or following in _AFTER_COLON)
    return (previous == _DOT or previous == _BLANK) and code in _CLOSING


@subroutine
def _has_stand_in(letters: int, stand_ins: int) -> bool:
    """Return whether one or two digits or signs stand between letters, as in "w1n" or "pr00f"."""
    one = (letters & 0b101 == 0b101) & (stand_ins & 0b10 != 0)
    return one | (letters & 0b1001 == 0b1001) & (stand_ins & 0b110 == 0b110)


@subroutine
def _is_spaced(filled: int) -> bool:
    """Return whether the latest characters look like a spaced-out word, such as "F R E E".

    That means four single letters or digits, with equal gaps of 1 to 3 characters. `filled` has one
    bit per recent character, which is set for a letter or a digit.
    """
    one, two = filled & 0x1FF == 0b010101010, filled & 0xFFF == 0b010010010010
    return one | two | (filled & 0x7FFF == 0b010001000100010)


@subroutine
def _is_link_word(word: int) -> bool:
    found = False
    for known in _LINK_WORDS:
        found |= word == known
    return found

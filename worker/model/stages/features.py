"""Extract a cleaned text's features, and hash each to a row of the model's table.

A feature counts only once in a message, however often it occurs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.text.characters import (
    CURRENCY,
    DIGIT,
    FORM_MASK,
    KIND_SHIFT,
    LOWER,
    MARK,
    SPACE,
    UPPER,
    WIDE,
    Characters,
)

ROW_BITS = 20
ROWS = 1 << ROW_BITS
# In `Features.places`, WHOLE_MESSAGE marks a feature that has no position in the text, such as the
# text's length.
WHOLE_MESSAGE = -1

# Each type of feature has its own hash seed, so that equal values of two types hash differently.
(_GRAM, _WORD, _PAIR, _SHOUTED, _NUMBER, _NUMBER_AFTER, _HOST, _SHAPE) = range(1, 9)
(_MARK, _MONEY, _LENGTH, _CAPITALS, _DIGITS, _OPENING, _CLOSING) = range(9, 16)
# These constants are the weights that features get in place of a term frequency in TF-IDF. Most
# short n-grams get `_LIGHT`, because they overlap and each says little. Rarer signals, such as an
# amount of money, get `_HEAVY`.
_LIGHT, _NORMAL, _HEAVY = 1.0, 2.0, 4.0
# `_GRAM_WIDTH` is the length of the longest n-gram. A Chinese, Japanese or Korean character counts
# as two.
_GRAM_WIDTH = 4
_MAX_PER_CHARACTER = 10

_BLANK, _DOT = ord(" "), ord(".")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Features(NamedTuple):
    """Reusable buffers that hold the features of one message at a time."""

    # `forms` is the text with each character normalised, and with a space added at each end.
    forms: NDArray[np.uint32]
    kinds: NDArray[np.uint8]
    # `seen` has one bit per row of the model's table, which is set once the message has that
    # feature, so that no feature is added twice. The bits are cleared between messages.
    seen: NDArray[np.uint8]
    # `size` holds a single number: how many items of `rows`, `counts` and `places` are in use.
    size: NDArray[np.int64]
    rows: NDArray[np.uint32]
    counts: NDArray[np.float32]
    # `places` gives each feature's position in the text, so a score can be attributed to words.
    places: NDArray[np.int32]

    @classmethod
    def for_length(cls, characters: int) -> "Features":
        room = _MAX_PER_CHARACTER * (characters + 2)
        return cls(
            np.empty(characters + 2, np.uint32),
            np.empty(characters + 2, np.uint8),
            np.zeros(ROWS // 8, np.uint8),
            np.zeros(1, np.int64),
            np.empty(room, np.uint32),
            np.empty(room, np.float32),
            np.empty(room, np.int32),
        )


@subroutine
def extract(text: Characters, characters: Characters, out: Features) -> None:
    end = len(text) + 1
    out.forms[0] = out.forms[end] = _BLANK
    out.kinds[0] = out.kinds[end] = SPACE
    for i in range(len(text)):
        known = characters[text[i]]
        out.kinds[i + 1] = known >> KIND_SHIFT
        out.forms[i + 1] = _BLANK if out.kinds[i + 1] == MARK else known & FORM_MASK

    size = _add_grams(out, 0, end)
    size = _add_words(out, size, end)
    size = _add_numbers_and_marks(out, size, end, text)
    size = _add_shapes(out, size, end)
    size = _add_outline(out, size, end)
    out.size[0] = size
    for i in range(size):
        out.seen[out.rows[i] >> 3] = 0


@subroutine
def mix(hashed: int, value: int) -> int:
    mixed = (np.uint64(hashed) ^ np.uint64(value)) * _MULTIPLIER
    return np.int64(mixed ^ (mixed >> np.uint64(32)))  # type: ignore[return-value]


@subroutine
def hash_word(hashed: int, out: Features, start: int, end: int) -> int:
    """Return `hashed` extended with the text's characters from `start` to `end`.

    Pass 0 as `hashed` to begin a new word.
    """
    hashed = hashed or _WORD << 32
    for i in range(start, end):
        hashed = mix(hashed, out.forms[i])
    return hashed


@subroutine
def row_of(hashed: int) -> np.uint64:
    return np.uint64(hashed) >> np.uint64(64 - ROW_BITS)


@subroutine
def _hash(family: int, value: int) -> int:
    return mix(family << 32, value)


@subroutine
def _add(out: Features, size: int, hashed: int, count: float, place: int) -> int:
    """Append a feature unless the message already has it, and return the new number of features.

    To avoid a branch, the feature is always written, and the number grows only if it is new.
    """
    row = row_of(hashed)
    byte, bit = row >> np.uint64(3), row & np.uint64(7)
    seen = out.seen[byte]
    out.seen[byte] = seen | (np.uint64(1) << bit)
    slot = np.uint64(size)
    out.rows[slot], out.counts[slot], out.places[slot] = row, count, place - 1
    return size + 1 - np.int64((seen >> bit) & np.uint64(1))  # type: ignore[return-value]


@subroutine
def _add_grams(out: Features, size: int, end: int) -> int:
    """Add each word's character n-grams as features, including the spaces around the word."""
    for start in range(end):
        hashed, width = _GRAM << 32, 0
        for i in range(start, min(start + _GRAM_WIDTH, end + 1)):
            width += 2 if out.kinds[i] == WIDE else 1
            if width > _GRAM_WIDTH:
                break
            hashed = mix(hashed, out.forms[i])
            is_blank = out.forms[i] == _BLANK
            count = _NORMAL if i == start or width == _GRAM_WIDTH else _LIGHT
            if not (is_blank and i == start):
                size = _add(out, size, hashed, count, i - 1 if is_blank else i)
            if is_blank and i > start:
                break
    return size


@subroutine
def _add_words(out: Features, size: int, end: int) -> int:
    """Add features for words, pairs of words, words in capitals, and hosts such as "bit.ly"."""
    word = host = previous = length = lower = upper = dots = 0
    for i in range(1, end + 1):
        kind = out.kinds[i]
        if kind <= DIGIT:
            word = mix(word if length else _WORD << 32, out.forms[i])
            length, lower, upper = length + 1, lower + (kind == LOWER), upper + (kind == UPPER)
        elif length:
            size = _add(out, size, word, _NORMAL, i - 1)
            if previous:
                size = _add(out, size, mix(_hash(_PAIR, previous), word), _LIGHT, i - 1)
            if length > 1 and upper and not lower:
                size = _add(out, size, _hash(_SHOUTED, word), _NORMAL, i - 1)
            host = mix(host if dots else _HOST << 32, word)
            if out.forms[i] == _DOT and out.kinds[i + 1] <= DIGIT:
                dots += 1
            elif dots:
                size, dots = _add(out, size, host, _NORMAL, i - 1), 0
            previous, length, lower, upper = word, 0, 0, 0
    return size


@subroutine
def _add_numbers_and_marks(out: Features, size: int, end: int, text: Characters) -> int:
    """Add features for numbers, amounts of money, links and disguised text.

    Links and disguises are found by the marker characters that cleaning puts in the text. A
    number's length is a feature because it tells codes, short codes and phone numbers apart.
    """
    digits = 0
    for i in range(1, end + 1):
        kind = out.kinds[i]
        if kind == DIGIT:
            digits += 1
            continue
        if digits:
            size = _add(out, size, _hash(_NUMBER, min(digits, 14)), _HEAVY, i - 1)
            after = mix(_hash(_NUMBER_AFTER, out.forms[i - digits - 1]), digits)
            size, digits = _add(out, size, after, _NORMAL, i - 1), 0
        if kind == MARK:
            size = _add(out, size, _hash(_MARK, text[i - 1]), _HEAVY, i)
        elif kind == CURRENCY and _is_beside_a_digit(out, i, end):
            size = _add(out, size, _hash(_MONEY, 0), _HEAVY, i)
    return size


@subroutine
def _is_beside_a_digit(out: Features, i: int, end: int) -> bool:
    before = i - 2 if i > 1 and out.kinds[i - 1] == SPACE else i - 1
    after = i + 2 if i + 1 < end and out.kinds[i + 1] == SPACE else i + 1
    return bool(out.kinds[before] == DIGIT or out.kinds[after] == DIGIT)


@subroutine
def _add_shapes(out: Features, size: int, end: int) -> int:
    """Add each token's pattern of character kinds: "Rs.499!" and "Rp.50!" both give "Aa.00!"."""
    shape = last = repeats = 0
    for i in range(1, end + 1):
        if out.forms[i] != _BLANK:
            symbol = 1 + int(out.kinds[i]) if out.kinds[i] <= WIDE else 16 + out.forms[i]
            repeats = repeats + 1 if symbol == last else 0
            if repeats < 2:
                shape = mix(shape if last else _SHAPE << 32, symbol)
            last = symbol
        elif last:
            size, last = _add(out, size, shape, _NORMAL, i - 1), 0
    return size


@subroutine
def _add_outline(out: Features, size: int, end: int) -> int:
    """Add whole-message features: length, capitals, digits, and the first and last characters."""
    length = capitals = digits = 0
    for i in range(1, end):
        length += out.kinds[i] != MARK
        capitals += out.kinds[i] == UPPER
        digits += out.kinds[i] == DIGIT
    if length == 0:
        return size
    whole, first = WHOLE_MESSAGE + 1, 1
    while out.forms[first] == _BLANK:
        first += 1
    size = _add(out, size, _hash(_LENGTH, min(length // 20, 9)), _HEAVY, whole)
    size = _add(out, size, _hash(_CAPITALS, _magnitude(capitals)), _HEAVY, whole)
    size = _add(out, size, _hash(_DIGITS, _magnitude(digits)), _HEAVY, whole)
    opening = mix(_hash(_OPENING, out.forms[first]), out.forms[first + 1])
    closing = mix(_hash(_CLOSING, out.forms[end - 1]), out.forms[end - 2])
    return _add(out, _add(out, size, opening, _NORMAL, first), closing, _NORMAL, end - 1)


@subroutine
def _magnitude(count: int) -> int:
    return min(int(np.log2(1 + count)), 6)

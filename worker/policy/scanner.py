"""Find the places in texts at which a rule on a number or a phrase may match.

Each number and each sequence of words in a text is hashed, and looked up in a Bloom filter of the
rules' values. So a scan takes no longer when there are more rules. `RuleIndex` then checks the few
places that are found against the rules themselves.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smsfilter.store.policy.senders import SHORTEST_NUMBER
from smsfilter.store.policy.text_values import FEWEST_DIGITS
from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.stages.features import mix
from smsfilter.worker.model.text.characters import (
    CURRENCY,
    DIGIT,
    FORM_MASK,
    KIND_SHIFT,
    Characters,
    character_table,
    code_points,
)

NUMBER, PHRASE = 1, 2
# For a rule on "claim your prize", the Bloom filter also stores the prefixes "claim" and
# "claim your", so that a scan knows when to read another word. A prefix's hash is XORed with
# `_GOES_ON`, to tell it from a whole phrase. The XOR selects other bits within the same 64-bit
# integer of the filter, so one memory access checks for both a prefix and a whole phrase.
_GOES_ON = 1 << 20 | 1 << 26 | 1 << 32
_COMMA = ord(",")
_BETWEEN_DIGITS, _APOSTROPHES = tuple(map(ord, " -.()/\u2013")), tuple(map(ord, "'\u2019"))
_MAX_GAP = 2
# A phone number is hashed by only its last digits (the number modulo `_TAIL`), because those are
# the same with or without a country code.
_TAIL = 10**SHORTEST_NUMBER

# A `Place` is a possible match of a rule: the text's index, the kind (`NUMBER` or `PHRASE`), the
# start and end in the text, and the hash of what was found there.
Place = tuple[int, int, int, int, int]
_Ints = NDArray[np.int64]


class Scanner:
    """Finds the places in texts that may match a rule, so that only those are checked in full.

    The scanner is a Bloom filter, from which nothing can be removed. So a place that matches a
    removed rule is still found, and the full check then discards it.
    """

    def __init__(self, size: int) -> None:
        """Make an empty Bloom filter of `size` 64-bit integers: a power of two, up to 2²⁰."""
        self._bits = np.zeros(size, np.int64)
        self._kinds = 0

    def add(self, kind: int, values: Sequence[str]) -> list[int]:
        """Add rules' numbers or phrases to the Bloom filter, and return the hash of each.

        `find` reports the same hash when it finds that number or phrase in a text.
        """
        self._kinds |= kind if values else 0
        hashes = {text: hashed for text, _, _, _, hashed in self._scan(values, kind, True)}
        return [hashes.get(index, 0) for index in range(len(values))]

    def find(self, texts: Sequence[str]) -> list[Place]:
        return self._scan(texts, self._kinds, False)

    def _scan(self, texts: Sequence[str], kinds: int, adds: bool) -> list[Place]:
        return _scan(*code_points(texts), character_table(), self._bits, kinds, adds)


@kernel
def _scan(
    texts: Characters, ends: _Ints, characters: Characters, bits: _Ints, kinds: int, adds: bool
) -> list[Place]:
    """Return the places in the texts that may match a rule on a number or a phrase.

    If `adds` is true, each text is instead a rule's value, and is added to the Bloom filter `bits`.
    The last place that is returned for such a text then has the hash of the whole value.
    """
    places = []
    longest = 0
    for i in range(len(ends)):
        longest = max(longest, ends[i] - (ends[i - 1] if i else 0))
    words, found = np.empty((longest, 4), np.int64), np.empty((longest + 1, 3), np.int64)
    for i in range(len(ends)):
        text = texts[ends[i - 1] if i else 0 : ends[i]]
        for kind in (NUMBER, PHRASE):
            if not kinds & kind:
                continue
            if kind == NUMBER:
                count = _numbers(text, characters, bits, adds, found)
            else:
                count = _phrases(words[: _split(text, characters, words)], bits, adds, found)
            if adds and count:
                _set(bits, found[count - 1, 2])
            for row in range(count):
                places.append((i, kind, found[row, 0], found[row, 1], found[row, 2]))
    return places


@subroutine
def _mask(hashed: int) -> int:
    return 1 << (hashed >> 20 & 63) | 1 << (hashed >> 26 & 63) | 1 << (hashed >> 32 & 63)


@subroutine
def _set(bits: _Ints, hashed: int) -> None:
    bits[hashed & len(bits) - 1] |= _mask(hashed)


@subroutine
def _has(bits: _Ints, hashed: int) -> bool:
    return bool(bits[hashed & len(bits) - 1] & _mask(hashed) == _mask(hashed))


@subroutine
def _note(found: _Ints, count: int, start: int, end: int, hashed: int) -> int:
    if count == len(found):
        return count
    found[count, 0], found[count, 1], found[count, 2] = start, end, hashed
    return count + 1


@subroutine
def _form(code: int, characters: Characters) -> int:
    """Return a letter's normalised code, as the model reads it, or a digit's value from 0 to 9.

    Unicode has each script's digits in order from 0 to 9. So a non-ASCII digit's value is found by
    counting back to its zero.
    """
    if characters[code] >> KIND_SHIFT != DIGIT:
        return int(characters[code] & FORM_MASK)
    if code < 128:
        return code - ord("0")
    zero = code
    while characters[zero - 1] >> KIND_SHIFT == DIGIT:
        zero -= 1
    return (code - zero) % 10


@subroutine
def _kind(code: int, characters: Characters) -> int:
    return int(characters[code] >> KIND_SHIFT)


@subroutine
def _numbers(
    text: Characters, characters: Characters, bits: _Ints, adds: bool, found: _Ints
) -> int:
    """Find the spans of digits that may match a `block number` rule, and return how many there are.

    Each span is written to a row of `found`. A number may be written in groups, as in
    "0800 123 4567". A span always starts at the first group, so the possible spans here are "0800",
    "0800 123" and the whole number. A span is kept if its last digits could be the end of a blocked
    number.
    """
    count = start = digits = in_group = tail = 0
    gap = _MAX_GAP + 1
    for at in range(len(text) + 1):
        code = int(text[at]) if at < len(text) else 0
        if characters[code] >> KIND_SHIFT == DIGIT:
            if gap > _MAX_GAP:
                start, digits, tail = at, 0, 0
            tail = (10 * tail + _form(code, characters)) % _TAIL
            digits, in_group, gap = digits + 1, in_group + 1, 0
            continue
        if gap > _MAX_GAP:
            continue
        # The digits just read may end with a short code. Look up the last N digits for each length
        # N that a short code can have, even if those digits span several groups.
        for length in range(FEWEST_DIGITS, SHORTEST_NUMBER):
            if 0 < in_group <= length <= digits:
                hashed = mix(mix(NUMBER, length), tail % 10**length)
                if adds or _has(bits, hashed):
                    count = _note(found, count, start, at, hashed)
        if in_group and digits >= SHORTEST_NUMBER:
            hashed = mix(mix(NUMBER, 0), tail)
            if adds or _has(bits, hashed):
                count = _note(found, count, start, at, hashed)
        in_group, gap = 0, gap + 1 if code in _BETWEEN_DIGITS else _MAX_GAP + 1
    return count


@subroutine
def _split(text: Characters, characters: Characters, words: _Ints) -> int:
    """Split a text into words, and return how many there are.

    Each word's start, end and hash are written to a row of `words`. In a script that has no spaces,
    such as Chinese, each character is a word.
    """
    count = start = hashed = 0
    for at in range(len(text) + 1):
        code = int(text[at]) if at < len(text) else 0
        kind = characters[code] >> KIND_SHIFT
        if kind <= DIGIT:
            hashed = 1_000_003 * hashed + _form(code, characters) + 1
            continue
        if start < at < len(text) - 1 and (code == _COMMA or code in _APOSTROPHES):
            before, after = _kind(text[at - 1], characters), _kind(text[at + 1], characters)
            # A comma between digits, or an apostrophe before a letter, does not end a word. So
            # "1,000" and "won't" are each one word.
            if before == after == DIGIT if code == _COMMA else after < DIGIT:
                continue
        if at > start:
            count = _note(words, count, start, at, hashed)
        if kind <= CURRENCY:
            count = _note(words, count, at, at + 1, code)
        start, hashed = at + 1, 0
    return count


@subroutine
def _phrases(words: _Ints, bits: _Ints, adds: bool, found: _Ints) -> int:
    # First mark the words that may start a rule's phrase. This is a separate loop with no branch,
    # so that the processor can make its reads of the Bloom filter in parallel.
    for first in range(len(words)):
        hashed = mix(PHRASE, words[first, 2])
        words[first, 3] = _has(bits, hashed) | _has(bits, hashed ^ _GOES_ON)
    count = 0
    for first in range(min(1, len(words)) if adds else len(words)):
        if not (adds or words[first, 3]):
            continue
        hashed = PHRASE
        for last in range(first, len(words)):
            hashed = mix(hashed, words[last, 2])
            if adds or _has(bits, hashed):
                count = _note(found, count, words[first, 0], words[last, 1], hashed)
            goes_on = hashed ^ _GOES_ON
            if adds and last + 1 < len(words):
                _set(bits, goes_on)
            elif not _has(bits, goes_on):
                break
    return count

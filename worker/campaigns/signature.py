"""Compute a text's signature, which is a MinHash over the 5-grams of its cleaned letters.

The share of positions at which two signatures agree is about the share of 5-grams that their texts
have in common. A signature ignores case, spacing, punctuation, the values of numbers, the addresses
of links and a greeting by name. So a copy of a template with another link has the template's
signature.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.stages.features import mix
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
    character_table,
    code_points,
)
from smsfilter.worker.model.text.links import LINK

HASHES = 64  # A signature has this many 16-bit hashes, which a processor computes in parallel.
NEAR = 35  # Two texts are near-copies if at least `NEAR` of their signatures' hashes agree.
# Texts are hashed in sequences of `_GRAM` characters. Each character is reduced to `_BITS` bits, so
# that a whole sequence fits in one 64-bit integer.
_GRAM, _BITS = 5, 12
_LINK, _ASCII = ord(LINK), 128
_DOT, _SLASH, _QUERY, _COMMA = b"./?,"
# Every link adds the same `_LINK_GRAMS` dummy 5-grams to a signature. So having a link affects the
# signature, but the link's address does not.
_LINK_GRAMS = 8
# If a text has fewer than `_FEWEST_LETTERS` letters outside its links, its signature also includes
# the hosts of the links.
_FEWEST_LETTERS = 12
_LONGEST_GREETING = 36

# A `Signatures` array is either one signature, or a matrix with a signature in each row.
Signatures = NDArray[np.uint16]
_u16 = np.uint16
_MULTIPLIERS, _OFFSETS = np.frombuffer(
    hashlib.shake_128(b"signature").digest(4 * HASHES), "<u2"
).reshape(2, -1) | _u16(1)


def signatures(cleaned: Sequence[str]) -> Signatures:
    """Return each text's signature.

    >>> found = signatures(["Your code is 12", "YOUR code is 9!", "Your card is 12"])
    >>> bool((found[0] == found[1]).all()), bool((found[0] == found[2]).all())
    (True, False)
    """
    return sign_texts(cleaned)[0]


def sign_texts(cleaned: Sequence[str]) -> tuple[Signatures, NDArray[np.bool_]]:
    """Return each text's signature, and whether the text is long enough to recognise its copies.

    >>> sign_texts(["Your code is 12", "Ok"])[1].tolist()
    [True, False]
    """
    found, is_signed = np.empty((len(cleaned), HASHES), _u16), np.empty(len(cleaned), np.bool_)
    _sign_all(*code_points(cleaned), character_table(), found, is_signed)
    return found, is_signed


def to_text(signature: Signatures) -> str:
    return signature.astype(">u2").tobytes().hex()


def from_text(text: str) -> Signatures:
    return np.frombuffer(bytes.fromhex(text), ">u2").astype(_u16)


@kernel
def _sign_all(
    texts: Characters,
    ends: NDArray[np.int64],
    characters: Characters,
    found: Signatures,
    is_signed: NDArray[np.bool_],
) -> None:
    for i in range(len(ends)):
        is_signed[i] = sign(texts[ends[i - 1] if i else 0 : ends[i]], characters, found[i])


@subroutine
def sign(text: Characters, characters: Characters, out: Signatures) -> bool:
    """Write a text's signature to `out`.

    Return False if the text is too short for its near-copies to be recognised.
    """
    if _hash_letters(text, characters, out, False) >= _FEWEST_LETTERS:
        return True
    return _hash_letters(text, characters, out, True) >= _GRAM


@subroutine
def _hash_letters(
    text: Characters, characters: Characters, out: Signatures, with_hosts: bool
) -> int:
    """Write a text's signature to `out`, and return how many letters were hashed.

    Links are skipped, except that their hosts are hashed if `with_hosts` is true.
    """
    for place in range(HASHES):
        out[place] = 0xFFFF
    gram = length = digits = 0
    is_link = has_dot = is_path = False
    for i in range(_greeting(text, characters), len(text)):
        code = int(text[i])
        kind, form = int(characters[code] >> KIND_SHIFT), int(characters[code] & FORM_MASK)
        if code == _LINK:
            is_link, has_dot, is_path = True, False, False
            for number in range(_LINK_GRAMS):
                _lower(out, number)
        elif is_link:
            is_link = kind != SPACE and (code < _ASCII or kind <= DIGIT or kind == MARK)
            is_path |= has_dot and (code == _SLASH or code == _QUERY)
            has_dot |= code == _DOT
        if is_link and (is_path or not with_hosts):
            continue
        digits = digits + 1 if kind == DIGIT else 0
        if kind <= WIDE and digits <= 1:
            gram = (gram << _BITS | mix(0, form) & (1 << _BITS) - 1) & (1 << _GRAM * _BITS) - 1
            length += 1
            if length >= _GRAM:
                _lower(out, gram)
    if length < _GRAM:
        _lower(out, gram)
    return length


@subroutine
def _greeting(text: Characters, characters: Characters) -> int:
    """Return the length of a text's opening greeting, such as "Dear Ann Lee,", or 0 if it has none.

    Signatures skip the greeting, so that short texts that differ only in the name are near-copies.
    """
    words = 0
    for i in range(min(_LONGEST_GREETING, len(text) - _LONGEST_GREETING // 3)):
        kind = characters[text[i]] >> KIND_SHIFT
        if text[i] == _COMMA:
            return i
        words += kind == SPACE
        starts_small = kind == LOWER and i and characters[text[i - 1]] >> KIND_SHIFT == SPACE
        if starts_small or words > 3 or UPPER < kind <= CURRENCY:
            break
    return 0


@subroutine
def _lower(least: Signatures, gram: int) -> None:
    hashed = _u16(mix(1, gram) & 0xFFFF)
    for place in range(HASHES):
        least[place] = min(least[place], _u16(hashed * _MULTIPLIERS[place] + _OFFSETS[place]))

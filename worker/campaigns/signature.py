"""A text's signature: MinHash over the 5-grams of its cleaned letters.

The share of positions at which two signatures agree is about the share of 5-grams that their texts
have in common. Case, spacing, punctuation, the digits of numbers, what a link says and a greeting
by name make no difference. So a copy with another link has the same signature as the template.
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
NEAR = 35  # The signatures of near-copies agree in at least this many positions.
_GRAM, _BITS = 5, 12  # The last five characters fit in one number.
_LINK, _ASCII = ord(LINK), 128
_DOT, _SLASH, _QUERY, _COMMA = b"./?,"
_LINK_GRAMS = 8  # Every link counts as the same few letters.
# If a text has fewer letters than this outside its links, the links' hosts are hashed too.
_FEWEST_LETTERS = 12
_LONGEST_GREETING = 36

Signatures = NDArray[np.uint16]  # One signature, or a matrix with a signature in each row.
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
    """Return each text's signature, and whether the text is long enough to tell near-copies by.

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
    """Fill in a signature. Return False if the text is too short to tell near-copies by."""
    if _hash_letters(text, characters, out, False) >= _FEWEST_LETTERS:
        return True
    return _hash_letters(text, characters, out, True) >= _GRAM


@subroutine
def _hash_letters(
    text: Characters, characters: Characters, out: Signatures, with_hosts: bool
) -> int:
    """Fill in a signature, and return how many letters went into it."""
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
    """Return the length of a greeting such as "Dear Ann Lee,", or 0 if there is none.

    Signatures skip the greeting, or short texts that differ only in the name would not match.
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

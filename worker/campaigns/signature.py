"""A text's signature: MinHash over the 5-grams of its cleaned letters.

Two signatures agree in about the share of their places that their texts share of their 5-grams.
Case, spacing, punctuation, the digits of numbers and the paths of links make no difference.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.characters import (
    DIGIT,
    FORM_MASK,
    KIND_SHIFT,
    LOWER,
    SPACE,
    WIDE,
    Characters,
    character_table,
    code_points,
)
from smsfilter.worker.model.compiled import kernel, step
from smsfilter.worker.model.features import mix
from smsfilter.worker.model.text.links import LINK
from smsfilter.worker.model.text.spelling import PHONE_DIGITS

HASHES, BANDS = 24, 6
NEAR = 15  # Near-copies agree in this many places: 0.6 of them.
_GRAM, _BITS = 5, 12  # The last five characters fit in one number.
_SHORTEST_PHONE = PHONE_DIGITS.start
_LINK, _ASCII = ord(LINK), 128
_DOT, _SLASH, _COLON, _QUERY = b"./:?"

Signatures = NDArray[np.uint16]  # One, or one in each row.
_u32 = np.uint32
_MULTIPLIERS = np.array(
    [(n * 0x9E3779B97F4A7C15) ** 3 >> 40 & 0xFFFFFFFF | 1 for n in range(1, 25)], _u32
)


def signatures(cleaned: Sequence[str]) -> tuple[Signatures, NDArray[np.int64]]:
    """Return each text's signature, and a hash of its links' hosts.

    >>> found, hosts = signatures(["Code 12 at a.com/x", "CODE 9 at a.com/yz", "Code 1 at b.com"])
    >>> bool((found[0] == found[1]).all()), bool(hosts[0] == hosts[1]), bool(hosts[0] == hosts[2])
    (True, True, False)
    """
    found, hosts = np.empty((len(cleaned), HASHES), np.uint16), np.empty(len(cleaned), np.int64)
    _sign_all(*code_points(cleaned), character_table(), found, hosts)
    return found, hosts


@kernel
def _sign_all(
    texts: Characters,
    ends: NDArray[np.int64],
    characters: Characters,
    found: Signatures,
    hosts: NDArray[np.int64],
) -> None:
    least = np.empty(HASHES, _u32)
    for i in range(len(ends)):
        hosts[i] = sign(texts[ends[i - 1] if i else 0 : ends[i]], characters, least, found[i])[0]


@kernel
def find_near_copy(known: Signatures, signature: Signatures) -> int:
    """Return the row of the nearest copy, or -1 if none is near."""
    return nearest(known, signature)


@step
def nearest(known: Signatures, signature: Signatures) -> int:
    best, most = -1, NEAR - 1
    for row in range(len(known)):
        same = 0
        for place in range(HASHES):
            same += known[row, place] == signature[place]
        if same > most:
            best, most = row, same
    return best


@step
def sign(
    text: Characters, characters: Characters, least: NDArray[np.uint32], out: Signatures
) -> tuple[int, int]:
    """Fill in a signature. Return hashes of the text's link hosts and of its phone numbers."""
    least[:] = 0xFFFFFFFF
    gram = length = hosts = word = numbers = number = digits = 0
    is_link = is_path = False
    for i in range(len(text) + 1):
        code = int(text[i]) if i < len(text) else 32
        following = int(text[i + 1]) if i + 1 < len(text) else 32
        kind, form = int(characters[code] >> KIND_SHIFT), int(characters[code] & FORM_MASK)
        is_path &= kind != SPACE and code < _ASCII
        if is_path:
            continue

        if code == _LINK or (
            code == _DOT and word and characters[following] >> KIND_SHIFT == LOWER
        ):
            is_link = True
        elif kind <= DIGIT:
            word = mix(word, code | 0x20)
        elif code == _COLON and following == _SLASH:
            word = 0  # That was the scheme.
        elif word and (kind == SPACE or code == _SLASH or code == _QUERY or code >= _ASCII):
            hosts ^= word * is_link
            word, is_link, is_path = 0, False, is_link and kind != SPACE and code < _ASCII

        if kind == DIGIT:
            number, digits = mix(number, code), digits + 1
        else:
            numbers ^= number * (digits >= _SHORTEST_PHONE)
            number = digits = 0
        if kind <= WIDE and digits <= 1:
            gram = (gram << _BITS | mix(0, form) & (1 << _BITS) - 1) & (1 << _GRAM * _BITS) - 1
            length += 1
            if length >= _GRAM:
                _lower(least, gram)
    if length < _GRAM:
        _lower(least, gram)
    for place in range(HASHES):
        out[place] = least[place] ^ least[place] >> _u32(16)
    return hosts, numbers


@step
def band(signature: Signatures, number: int) -> int:
    """Hash four places of a signature. Near-copies tend to share one of their bands."""
    hashed = number
    for place in range(4 * number, 4 * number + 4):
        hashed = mix(hashed, signature[place])
    return hashed


@step
def _lower(least: NDArray[np.uint32], gram: int) -> None:
    hashed = _u32(mix(1, gram) & 0xFFFFFFFF)
    for place in range(HASHES):
        least[place] = min(least[place], _u32(hashed * _MULTIPLIERS[place]))

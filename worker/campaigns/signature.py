"""A text's signature: MinHash over the 5-grams of its cleaned letters.

Two signatures agree in about the share of their places that their texts share of their 5-grams.
Case, spacing, punctuation, the digits of numbers, the paths of links and a greeting by name make no
difference.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.characters import (
    CURRENCY,
    DIGIT,
    FORM_MASK,
    KIND_SHIFT,
    LOWER,
    SPACE,
    UPPER,
    WIDE,
    Characters,
    character_table,
    code_points,
)
from smsfilter.worker.model.compiled import kernel, step
from smsfilter.worker.model.features import mix
from smsfilter.worker.model.text.links import LINK
from smsfilter.worker.model.text.spelling import PHONE_DIGITS

HASHES = 64  # Of 16 bits each, which a processor works out side by side.
NEAR = 35  # Near-copies agree in this many places.
_GRAM, _BITS = 5, 12  # The last five characters fit in one number.
_SHORTEST_PHONE = PHONE_DIGITS.start
_CONTACT = 2**40 - 1  # Lua writes larger numbers inexactly.
_LINK, _ASCII = ord(LINK), 128
CONTACTS = 4
_DOT, _SLASH, _COLON, _QUERY, _COMMA, _DASH, _CLOSING = b"./:?,-)"
_TO, _CALL = int.from_bytes(b" to "), int.from_bytes(b"all ")  # What comes before a short code.
_LONGEST_GREETING = 36

Signatures = NDArray[np.uint16]  # One, or one in each row.
_u16 = np.uint16
_MULTIPLIERS, _OFFSETS = np.frombuffer(
    hashlib.shake_128(b"signature").digest(4 * HASHES), "<u2"
).reshape(2, -1) | _u16(1)


def signatures(cleaned: Sequence[str]) -> tuple[Signatures, NDArray[np.int64]]:
    """Return each text's signature, and its contacts: see `sign`.

    >>> found, of = signatures(["Code 12 at a.com/x", "CODE 9 at a.com/yz", "Code 1 at b.com"])
    >>> bool((found[0] == found[1]).all()), of[0].tolist() == of[1].tolist() != of[2].tolist()
    (True, True)
    """
    found = np.empty((len(cleaned), HASHES), _u16)
    contacts = np.empty((len(cleaned), CONTACTS), np.int64)
    _sign_all(*code_points(cleaned), character_table(), found, contacts)
    return found, contacts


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
    contacts: NDArray[np.int64],
) -> None:
    for i in range(len(ends)):
        sign(texts[ends[i - 1] if i else 0 : ends[i]], characters, found[i], contacts[i])


@kernel
def find_near_copy(known: Signatures, signature: Signatures) -> int:
    """Return the row of the nearest copy, or -1 if none is near."""
    return nearest(known, signature)


@step
def nearest(known: Signatures, signature: Signatures) -> int:
    best, most = -1, NEAR - 1
    for row in range(len(known)):
        same = agreement(known[row], signature)
        if same > most:
            best, most = row, same
    return best


@step
def agreement(one: Signatures, other: Signatures) -> int:
    same = 0
    for place in range(HASHES):
        same += one[place] == other[place]
    return same


@step
def sign(
    text: Characters, characters: Characters, out: Signatures, contacts: NDArray[np.int64]
) -> bool:
    """Fill in a signature. Return False if the text is too short to tell near-copies by.

    Its contacts are hashes, or 0: of its link hosts, and of its first, second and other numbers.
    """
    for place in range(HASHES):
        out[place] = 0xFFFF
    contacts[:] = 0
    gram = length = word = number = digits = run = tail = before = 0
    is_link = is_path = is_grouped = False
    greeting = _greeting(text, characters)
    for i in range(len(text) + 1):
        code = int(text[i]) if i < len(text) else 32
        following = int(text[i + 1]) if i + 1 < len(text) else 32
        kind, form = int(characters[code] >> KIND_SHIFT), int(characters[code] & FORM_MASK)
        if is_path:
            has_another = code == _COMMA or (code == _SLASH and following == _SLASH)
            is_path = kind != SPACE and code < _ASCII and not has_another
            if is_path:
                continue
        then = int(characters[following] >> KIND_SHIFT) if kind > DIGIT else -1

        if kind <= DIGIT or (code == _DASH and word):
            word = mix(word, code | 0x20)
        elif code == _LINK:
            word, is_link = 0, True
        elif code == _DOT and word and (then == LOWER or (then == UPPER and not run)):
            word, is_link = mix(word, code), True
        elif code == _COLON and following == _SLASH:
            word = 0  # That was the scheme.
        elif word and code != _DOT:
            contacts[0] = contacts[0] + word * is_link & _CONTACT
            word, is_link, is_path = 0, False, is_link and (code == _SLASH or code == _QUERY)

        if kind == DIGIT:
            before = before if digits else tail
            number, digits, run = mix(number, code), digits + 1, run + 1
        elif digits:
            run, is_grouped = 0, is_grouped or code == _CLOSING  # As in "(800) 935-9935".
            if not (
                is_grouped and digits < _SHORTEST_PHONE and (then == DIGIT or code == _CLOSING)
            ):
                is_short_code = (
                    4 <= digits <= 6 and then != DIGIT and (before == _TO or before == _CALL)
                )
                if digits >= _SHORTEST_PHONE or is_short_code:
                    _add_number(contacts, number)
                number, digits, is_grouped = 0, 0, False
        tail = (tail & 0xFFFFFF) << 8 | code & 0xFF | 0x20
        if kind <= WIDE and run <= 1 and i >= greeting:
            gram = (gram << _BITS | mix(0, form) & (1 << _BITS) - 1) & (1 << _GRAM * _BITS) - 1
            length += 1
            if length >= _GRAM:
                _lower(out, gram)
    if length < _GRAM:
        _lower(out, gram)
    return length >= _GRAM


@step
def _add_number(contacts: NDArray[np.int64], number: int) -> None:
    place = 1 + (contacts[1] != 0) + (contacts[2] != 0)
    contacts[place] = contacts[place] + number & _CONTACT


@step
def _greeting(text: Characters, characters: Characters) -> int:
    """Return the length of an opening such as "Dear Ann Lee," or 0. It would split short texts."""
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


@step
def band(signature: Signatures, number: int, width: int) -> int:
    """Hash some places of a signature. Near-copies tend to share one of their bands."""
    hashed = number
    for place in range(width * number, width * number + width):
        hashed = hashed << 15 ^ signature[place]
    return mix(0, hashed)


@step
def _lower(least: Signatures, gram: int) -> None:
    hashed = _u16(mix(1, gram) & 0xFFFF)
    for place in range(HASHES):
        least[place] = min(least[place], _u16(hashed * _MULTIPLIERS[place] + _OFFSETS[place]))

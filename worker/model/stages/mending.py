"""Close up words that were cut into pieces, as in "Fr ee". The lessons are the dictionary."""

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.stages.features import Features, hash_word, row_of
from smsfilter.worker.model.stages.parameters import HAM, SEEN, SPAM, Parameters
from smsfilter.worker.model.text.characters import SPACE, UPPER, Characters

_KNOWN = 1.5  # Lessons that a word must have been in.
_FEWEST_CUTS, _MAX_PIECES = 2, 4  # One may be chance, as in "any one".
_START, _END = range(2)


@subroutine
def mend(
    model: Parameters,
    features: Features,
    text: Characters,
    words: NDArray[np.int32],
    out: Characters,
) -> int:
    """Write the mended form of the text that was read, and return its length; or else 0."""
    count = unknown = 0
    for i in range(1, len(text) + 2):
        is_letter, was_letter = features.kinds[i] <= UPPER, features.kinds[i - 1] <= UPPER
        if is_letter and not was_letter:
            words[count, _START] = i
        elif was_letter and not is_letter:
            words[count, _END] = i
            unknown += _seen(model, hash_word(0, features, words[count, _START], i)) < _KNOWN
            count += 1
    if unknown < _FEWEST_CUTS:
        return 0

    length = copied = cuts = first = 0
    while first < count:
        last = _last_piece(model, features, words[:count], first)
        for piece in range(first, last):
            for i in range(copied, words[piece, _END] - 1):
                out[length], length = text[i], length + 1
            copied, cuts = words[piece, _END], cuts + 1
        first = last + 1
    for i in range(copied, len(text) if cuts >= _FEWEST_CUTS else 0):
        out[length], length = text[i], length + 1
    return length if cuts >= _FEWEST_CUTS else 0


@subroutine
def _last_piece(model: Parameters, features: Features, words: NDArray[np.int32], first: int) -> int:
    """The last of the most pieces that make a word which is better known than one of them."""
    last, joined = first, hash_word(0, features, words[first, _START], words[first, _END])
    rarest = _seen(model, joined)
    for piece in range(first + 1, min(len(words), first + _MAX_PIECES)):
        start, end = words[piece, _START], words[piece, _END]
        if start != words[piece - 1, _END] + 1 or features.kinds[start - 1] != SPACE:
            break
        rarest = min(rarest, _seen(model, hash_word(0, features, start, end)))
        joined = hash_word(joined, features, start, end)
        if _seen(model, joined) > max(_KNOWN, rarest):
            last = piece
    return last


@subroutine
def _seen(model: Parameters, hashed: int) -> float:
    row = row_of(hashed)
    return float(model.table[row, SEEN + HAM] + model.table[row, SEEN + SPAM])

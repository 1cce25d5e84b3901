"""Rejoin words that were split, as in "Fr ee", using the lessons' words as the dictionary."""

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.stages.features import Features, hash_word, row_of
from smsfilter.worker.model.stages.parameters import HAM, SEEN, SPAM, Parameters
from smsfilter.worker.model.text.characters import SPACE, UPPER, Characters

# A word counts as known once it has appeared in `_KNOWN` lessons. The value is not a whole number
# because the model's counts fade over time.
_KNOWN = 1.5
# Split words are rejoined only if a text has at least _FEWEST_CUTS splits, because a single split
# may be innocent, as in "any one". A word is rejoined from at most _MAX_PIECES pieces.
_FEWEST_CUTS, _MAX_PIECES = 2, 4
_START, _END = range(2)


@subroutine
def mend(
    model: Parameters,
    features: Features,
    text: Characters,
    words: NDArray[np.int32],
    out: Characters,
) -> int:
    """Rejoin split words such as "Fr ee", write the new text to `out`, and return its length.

    Return 0 if the text has too few split words to be changed.
    """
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
    """Return the index of the last fragment to join to `words[first]`, as "ee" joins "Fr".

    Return `first` if no fragment can be joined. If several joins are possible, the longest wins. A
    join must give a known word that appeared in more lessons than the rarest of its fragments:
    "Free" must have been in more lessons than "Fr", or in more than "ee".
    """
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

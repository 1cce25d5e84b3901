"""Find the most spam-like part of a long message, so that harmless padding cannot hide spam."""

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.engine.vector import Floats
from smsfilter.worker.model.stages.features import WHOLE_MESSAGE, Features
from smsfilter.worker.model.text.characters import SPACE, UNSPACED, WIDE

# A text counts as long beyond ONE_SMS characters. A Chinese, Japanese or Korean character counts as
# two.
ONE_SMS = 160
_SHORTEST = 60
_AT, _WIDTH = range(2)


@subroutine
def width(kind: int) -> int:
    return 2 if kind == WIDE else 1


@subroutine
def is_long(features: Features, length: int) -> bool:
    total = 0
    for i in range(length):
        total += width(features.kinds[i + 1])
    return total > ONE_SMS


@subroutine
def find_passage(
    features: Features, pushes: Floats, length: int, sums: Floats, cuts: NDArray[np.int32]
) -> tuple[int, int]:
    """Return the start and end of the most spam-like run of words that fits in one SMS."""
    sums[: length + 1] = 0
    for i in range(features.size[0]):
        if features.places[i] != WHOLE_MESSAGE:
            sums[features.places[i] + 1] += pushes[i]
    for i in range(length):
        sums[i + 1] += sums[i]

    count, best, passage = _find_cuts(features, length, cuts), np.float32(-np.inf), (0, length)
    for first in range(count):
        start = cuts[first, _AT]
        for last in range(first + 1, count):
            end, taken = cuts[last, _AT], cuts[last, _WIDTH] - cuts[first, _WIDTH]
            if taken > ONE_SMS:
                break
            if taken >= _SHORTEST and sums[end] - sums[start] > best:
                best, passage = sums[end] - sums[start], (int(start), int(end))
    start, end = passage
    return start, end - (features.kinds[end] == SPACE)


@subroutine
def _find_cuts(features: Features, length: int, cuts: NDArray[np.int32]) -> int:
    """Fill `cuts` with the positions where a passage may start or end, and return their number.

    The positions are the start of each word and the end of the text. Each is stored with the length
    of the text before it, in which a Chinese, Japanese or Korean character counts as two.
    """
    count = taken = 0
    for at in range(length + 1):
        before, after = features.kinds[at], features.kinds[at + 1]
        is_unspaced = before == WIDE or before == UNSPACED or after == WIDE or after == UNSPACED
        if at == length or (after != SPACE and (before == SPACE or is_unspaced)):
            cuts[count, _AT], cuts[count, _WIDTH] = at, taken
            count += 1
        taken += width(after)
    return count

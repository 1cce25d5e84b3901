"""Find the part of a long message that is most like spam, so that padding cannot drown it."""

import numpy as np

from smsfilter.worker.model.characters import SPACE, UNSPACED, WIDE
from smsfilter.worker.model.compiled import step
from smsfilter.worker.model.features import WHOLE_MESSAGE, Features
from smsfilter.worker.model.vector import Floats

ONE_SMS = 160  # A Chinese, Japanese or Korean character counts as two.
_SHORTEST = 60


@step
def width(kind: int) -> int:
    return 2 if kind == WIDE else 1


@step
def is_long(features: Features, length: int) -> bool:
    total = 0
    for i in range(length):
        total += width(features.kinds[i + 1])
    return total > ONE_SMS


@step
def find_passage(features: Features, push: Floats, length: int, sums: Floats) -> tuple[int, int]:
    """The run of words, at most one SMS long, whose features push hardest towards spam."""
    sums[: length + 1] = 0
    for i in range(features.size[0]):
        if features.places[i] != WHOLE_MESSAGE:
            sums[features.places[i] + 1] += push[i]
    for i in range(length):
        sums[i + 1] += sums[i]

    best, passage = np.float32(-np.inf), (0, length)
    for start in range(length):
        if features.kinds[start + 1] == SPACE or not _can_cut(features, start):
            continue
        taken = 0
        for end in range(start + 1, length + 1):
            taken += width(features.kinds[end])
            if taken > ONE_SMS:
                break
            is_better = sums[end] - sums[start] > best and taken >= _SHORTEST
            if is_better and features.kinds[end] != SPACE and _can_cut(features, end):
                best, passage = sums[end] - sums[start], (start, end)
    return passage


@step
def _can_cut(features: Features, before: int) -> bool:
    for kind in (features.kinds[before], features.kinds[before + 1]):
        if kind == SPACE or kind == WIDE or kind == UNSPACED:
            return True
    return False

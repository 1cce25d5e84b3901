"""The numbers that the model learns, and the buffers that its kernels work in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.engine.vector import Floats
from smsfilter.worker.model.stages.features import ROWS, Features

HAM, SPAM = 0, 1

# A row of `table` is one feature. Add HAM or SPAM to SEEN and to MASS.
SEEN = 0  # The number of lessons that had the feature.
MASS = 2  # The sum of the feature's TF-IDF values in those lessons.
TEXT_WEIGHT = 4  # Each weight is followed by the sum of its squared gradients.
RATIO_WEIGHT = 6
COLUMNS = 8
TABLE_BYTES = ROWS * COLUMNS * 4

# `totals` starts with the sums of the table's first four columns. Its other indexes follow.
BIAS = 4
BAYES_WEIGHT = 6
LESSONS = 8  # Add HAM or SPAM.
TOTALS = 10

# Places in `Vectors.scales`.
EVIDENCE, TEXT, RATIO = range(3)

_CACHE_LINE = 64
_NEGLIGIBLE = 1e-6
# A feature's row is cleared when its count of lessons fades below this value. Otherwise features
# seen once, such as codes, would fill the table.
_FADED_OUT = 0.3


class Parameters(NamedTuple):
    """What the model has learned: a row for each feature, the totals, and the third stage."""

    table: Floats
    totals: NDArray[np.float64]
    senders: NDArray[np.float64]  # The third stage's weights: see senders.py.

    @classmethod
    def empty(cls, senders: NDArray[np.float64]) -> "Parameters":
        """Return zeroed parameters, with the table aligned so that no row spans two cache lines."""
        block = np.zeros(TABLE_BYTES + _CACHE_LINE, np.uint8)
        start = -block.ctypes.data % _CACHE_LINE
        table = block[start : start + TABLE_BYTES].view(np.float32).reshape(ROWS, COLUMNS)
        return cls(table, np.zeros(TOTALS), senders)


class Vectors(NamedTuple):
    """One value for each feature of the message at hand."""

    known: Floats  # Each feature's row of the table, indexed as [column, feature].
    tf_idf: Floats
    evidence: Floats  # Each feature's log-likelihood ratio in the first stage.
    text: Floats  # The second stage's two inputs.
    ratio: Floats
    scales: NDArray[np.float64]  # The multipliers of the EVIDENCE, TEXT and RATIO sums.

    @classmethod
    def for_features(cls, features: Features) -> "Vectors":
        room = len(features.rows)
        tf_idf, evidence, text, ratio = np.empty((4, room), np.float32)
        return cls(
            np.empty((COLUMNS, room), np.float32), tf_idf, evidence, text, ratio, np.zeros(3)
        )


@subroutine
def look_up(model: Parameters, features: Features, vectors: Vectors) -> None:
    for i in range(features.size[0]):
        row = features.rows[i]
        for column in range(COLUMNS):
            vectors.known[column, i] = model.table[row, column]


@subroutine
def fade(model: Parameters, factor: float) -> None:
    """Multiply old counts and weights by `factor`, and clear the rows whose counts are tiny."""
    table = model.table
    for row in range(ROWS):
        is_kept = (table[row, SEEN + HAM] + table[row, SEEN + SPAM]) * factor >= _FADED_OUT
        for column in range(COLUMNS):
            faded = table[row, column] * np.float32(factor)
            table[row, column] = faded if is_kept and abs(faded) > _NEGLIGIBLE else np.float32(0)
    for total in range(TOTALS):
        if total != BIAS and total != BAYES_WEIGHT:
            model.totals[total] *= factor

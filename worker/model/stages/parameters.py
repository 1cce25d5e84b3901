"""The numbers that the model learns, and the buffers that its compiled code works in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.engine.vector import Floats
from smsfilter.worker.model.stages.features import ROWS, Features

HAM, SPAM = 0, 1

# The constants below are column indexes into `Parameters.table`, which has a row for each feature.
# SEEN and MASS each start a pair of columns: `SEEN + HAM` is for ham, and `SEEN + SPAM` for spam.

SEEN = 0  # The SEEN columns count the lessons of each class that had the feature.
MASS = 2  # The MASS columns sum the feature's TF-IDF values over the lessons of each class.
# TEXT_WEIGHT and RATIO_WEIGHT are the feature's two logistic regression weights. The column after
# each holds the sum of that weight's squared gradients, for AdaGrad.
TEXT_WEIGHT = 4
RATIO_WEIGHT = 6
COLUMNS = 8
TABLE_BYTES = ROWS * COLUMNS * 4

# BIAS, BAYES_WEIGHT and LESSONS are indexes into the array `Parameters.totals`. They start at 4,
# because the array begins with the sum of each of the feature table's first four columns.
BIAS = 4
BAYES_WEIGHT = 6
LESSONS = 8  # `totals[LESSONS + HAM]` and `totals[LESSONS + SPAM]` count the lessons of each class.
TOTALS = 10

# These constants are indexes into `Vectors.scales`, which has a scaling factor for each term of a
# message's log-odds: the naive Bayes evidence, and the logistic regression's two input vectors.
EVIDENCE, TEXT, RATIO = range(3)

_CACHE_LINE = 64
_NEGLIGIBLE = 1e-6
# A feature's row is cleared when its count of lessons fades below this value. Otherwise features
# seen once, such as codes, would fill the table.
_FADED_OUT = 0.3


class Parameters(NamedTuple):
    """The model's learned numbers: a row per feature, model-wide totals, and the sender weights."""

    table: Floats
    totals: NDArray[np.float64]
    # `senders` holds the weights of the sender stage, which `senders.py` describes.
    senders: NDArray[np.float64]

    @classmethod
    def empty(cls, senders: NDArray[np.float64]) -> "Parameters":
        """Return zeroed parameters, with the table aligned so that no row spans two cache lines."""
        block = np.zeros(TABLE_BYTES + _CACHE_LINE, np.uint8)
        start = -block.ctypes.data % _CACHE_LINE
        table = block[start : start + TABLE_BYTES].view(np.float32).reshape(ROWS, COLUMNS)
        return cls(table, np.zeros(TOTALS), senders)


class Vectors(NamedTuple):
    """Working arrays with one value for each feature of the message being scored or learned."""

    # `known` is a copy of each feature's row of the model's table, indexed as [column, feature].
    known: Floats
    tf_idf: Floats
    # `evidence` is each feature's naive Bayes log-likelihood ratio of spam to ham.
    evidence: Floats
    text: Floats  # `text` and `ratio` are the two input vectors of the logistic regression.
    ratio: Floats
    # A message's log-odds of spam include three weighted sums, over the arrays `evidence`, `text`
    # and `ratio`. `scales` holds the factor by which each sum is multiplied.
    scales: NDArray[np.float64]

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
    """Multiply the model's counts and weights by `factor`, so that old lessons matter less.

    A feature whose count of lessons becomes tiny is cleared.
    """
    table = model.table
    for row in range(ROWS):
        is_kept = (table[row, SEEN + HAM] + table[row, SEEN + SPAM]) * factor >= _FADED_OUT
        for column in range(COLUMNS):
            faded = table[row, column] * np.float32(factor)
            table[row, column] = faded if is_kept and abs(faded) > _NEGLIGIBLE else np.float32(0)
    for total in range(TOTALS):
        if total != BIAS and total != BAYES_WEIGHT:
            model.totals[total] *= factor

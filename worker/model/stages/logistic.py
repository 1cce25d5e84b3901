"""The second stage: online logistic regression over the features and the first stage's log-odds."""

import math

import numpy as np

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.engine.vector import Floats, dot
from smsfilter.worker.model.stages.bayes import log_ratios
from smsfilter.worker.model.stages.features import Features
from smsfilter.worker.model.stages.parameters import (
    BAYES_WEIGHT,
    BIAS,
    EVIDENCE,
    RATIO,
    RATIO_WEIGHT,
    SEEN,
    TEXT,
    TEXT_WEIGHT,
    Parameters,
    Vectors,
)

FIRST_BIAS = -0.5  # The initial bias is negative so that an untrained model lets messages through.
# BAYES_SCALE is the initial weight of the naive Bayes evidence in the logistic regression.
BAYES_SCALE = 0.7
# The naive Bayes evidence of a message with k features is scaled by √(k / (k + BAYES_DAMPING)),
# because naive Bayes is overconfident about messages with few features.
BAYES_DAMPING = 100
RATIO_SMOOTHING = 1.0
# One input of the regression is the vector of the features' spam-to-ham log-ratios, divided by its
# length. RATIO_DAMPING is added to the squared length before that division. Otherwise a message
# with only weak features would be scaled up to look strong.
RATIO_DAMPING = 600.0
RATE, FIRST_STEP_DAMPING = 0.6, 0.02
# SHARED_RATE is the learning rate of the two weights that every lesson updates: the bias, and the
# weight of the naive Bayes evidence.
SHARED_RATE = 0.1

_f = np.float32


@subroutine
def log_odds(model: Parameters, features: Features, vectors: Vectors, evidence: float) -> float:
    """Return the logistic regression's log-odds that a message is spam.

    The regression's inputs are also stored in `vectors.text`, `vectors.ratio` and `vectors.scales`.
    Call `bayes.weigh_evidence` first.
    """
    size, counts, known = features.size[0], features.counts, vectors.known
    text, ratio, tf_idf, scales = vectors.text, vectors.ratio, vectors.tf_idf, vectors.scales
    log_ratios(model, SEEN, RATIO_SMOOTHING, known, size, ratio)
    for i in range(size):
        ratio[i] *= counts[i]
        # `text[i]`, an input of the regression, is the feature's term frequency times the square
        # root of its IDF.
        text[i] = math.sqrt(counts[i] * tf_idf[i])
    scales[TEXT] = 1 / math.sqrt(dot(text, text, size) + 1e-12)
    scales[RATIO] = 1 / math.sqrt(dot(ratio, ratio, size) + RATIO_DAMPING)
    trust = (1 + model.totals[BAYES_WEIGHT]) * bayes_scale(size)
    scales[EVIDENCE] *= trust
    return float(
        FIRST_BIAS
        + model.totals[BIAS]
        + trust * evidence
        + scales[TEXT] * dot(known[TEXT_WEIGHT], text, size)
        + scales[RATIO] * dot(known[RATIO_WEIGHT], ratio, size)
    )


@subroutine
def fill_pushes(vectors: Vectors, size: int, is_two_stage: bool, pushes: Floats) -> None:
    """Write to `pushes` each feature's share of the most recently computed log-odds."""
    known, scales = vectors.known, vectors.scales
    for i in range(size):
        pushes[i] = _f(scales[EVIDENCE]) * vectors.tf_idf[i] * vectors.evidence[i]
    for i in range(size if is_two_stage else 0):
        pushes[i] += _f(scales[TEXT]) * known[TEXT_WEIGHT, i] * vectors.text[i]
        pushes[i] += _f(scales[RATIO]) * known[RATIO_WEIGHT, i] * vectors.ratio[i]


@subroutine
def descend(
    model: Parameters, features: Features, vectors: Vectors, evidence: float, error: float
) -> None:
    """Update the weights by one AdaGrad step on the log loss. `error` is score minus label."""
    size, known, totals = features.size[0], vectors.known, model.totals
    for weight, gradient in ((BIAS, error), (BAYES_WEIGHT, error * evidence * bayes_scale(size))):
        totals[weight + 1] += gradient**2
        totals[weight] -= SHARED_RATE * gradient / math.sqrt(totals[weight + 1] + 1)

    _descend(known, TEXT_WEIGHT, vectors.text, error * vectors.scales[TEXT], size)
    _descend(known, RATIO_WEIGHT, vectors.ratio, error * vectors.scales[RATIO], size)
    store_weights(model, features, vectors)


@subroutine
def store_weights(model: Parameters, features: Features, vectors: Vectors) -> None:
    for i in range(features.size[0]):
        for column in range(TEXT_WEIGHT, RATIO_WEIGHT + 2):
            model.table[features.rows[i], column] = vectors.known[column, i]


@subroutine
def _descend(known: Floats, column: int, inputs: Floats, error: float, size: int) -> None:
    weights, squares = known[column], known[column + 1]
    for i in range(size):
        gradient = _f(error) * inputs[i]
        squares[i] += gradient * gradient
        weights[i] -= _f(RATE) * gradient / math.sqrt(squares[i] + _f(FIRST_STEP_DAMPING))


@subroutine
def bayes_scale(size: int) -> float:
    return BAYES_SCALE * math.sqrt(size / (size + BAYES_DAMPING))


@subroutine
def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-max(-700.0, log_odds)))

"""The second stage: online logistic regression over the features and the first stage's log-odds."""

import math

import numpy as np

from smsfilter.worker.model.bayes import class_share
from smsfilter.worker.model.compiled import step
from smsfilter.worker.model.features import Features
from smsfilter.worker.model.parameters import (
    BAYES_WEIGHT,
    BIAS,
    HAM,
    RATIO_WEIGHT,
    SEEN,
    SPAM,
    TEXT_WEIGHT,
    Parameters,
    Vectors,
)

BAYES_SCALE = 0.4  # The trust in the first stage before anything is learned about it.
RATIO_SMOOTHING = 1.0
RATIO_DAMPING = 600.0  # Keeps a message of weak features from being scaled up to a strong one.
RATE, FIRST_STEP_DAMPING = 0.6, 0.02
SHARED_RATE = 0.1  # For the bias and the first stage's weight, which every message moves.

_f = np.float32


@step
def log_odds(model: Parameters, features: Features, vectors: Vectors) -> float:
    """Fill in the inputs and each feature's push, after `bayes.weigh_evidence`."""
    size, known = features.size[0], vectors.known
    spam_share = class_share(model, SEEN)
    per_spam, per_ham = _f(1 / spam_share), _f(1 / (1 - spam_share))
    text_squares, ratio_squares = 1e-12, RATIO_DAMPING
    for i in range(size):
        spam = known[SEEN + SPAM, i] * per_spam + _f(RATIO_SMOOTHING)
        ham = known[SEEN + HAM, i] * per_ham + _f(RATIO_SMOOTHING)
        vectors.ratio[i] = features.counts[i] * math.log(spam / ham)
        vectors.text[i] = features.counts[i] * math.sqrt(vectors.idf[i])
        ratio_squares += vectors.ratio[i] ** 2
        text_squares += vectors.text[i] ** 2

    per_text, per_ratio = _f(text_squares**-0.5), _f(ratio_squares**-0.5)
    trust = _f(BAYES_SCALE * (1 + model.totals[BAYES_WEIGHT]))
    total = 0.0
    for i in range(size):
        vectors.text[i] *= per_text
        vectors.ratio[i] *= per_ratio
        vectors.push[i] = (
            known[TEXT_WEIGHT, i] * vectors.text[i]
            + known[RATIO_WEIGHT, i] * vectors.ratio[i]
            + trust * vectors.evidence[i]
        )
        total += vectors.push[i]
    return float(total + model.totals[BIAS])


@step
def descend(
    model: Parameters, features: Features, vectors: Vectors, evidence: float, error: float
) -> None:
    """One AdaGrad step on the log loss. `error` is the score minus the label."""
    for weight, value in ((BIAS, 1.0), (BAYES_WEIGHT, BAYES_SCALE * evidence)):
        model.totals[weight + 1] += (error * value) ** 2
        model.totals[weight] -= (
            SHARED_RATE * error * value / math.sqrt(model.totals[weight + 1] + 1)
        )

    size, known = features.size[0], vectors.known
    for weight, inputs in ((TEXT_WEIGHT, vectors.text), (RATIO_WEIGHT, vectors.ratio)):
        for i in range(size):
            gradient = _f(error) * inputs[i]
            known[weight + 1, i] += gradient * gradient
            damping = math.sqrt(known[weight + 1, i] + _f(FIRST_STEP_DAMPING))
            known[weight, i] -= _f(RATE) * gradient / damping
    for i in range(size):
        for column in range(TEXT_WEIGHT, RATIO_WEIGHT + 2):
            model.table[features.rows[i], column] = known[column, i]


@step
def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-max(-700.0, log_odds)))

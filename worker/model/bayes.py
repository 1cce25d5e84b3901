"""The first stage: multinomial naive Bayes over running TF-IDF."""

import math

import numpy as np

from smsfilter.worker.model.compiled import step
from smsfilter.worker.model.features import Features
from smsfilter.worker.model.parameters import HAM, LESSONS, MASS, SEEN, SPAM, Parameters, Vectors

# The classes share the smoothing in proportion to their mass, so an unseen feature is neutral.
SMOOTHING = 0.1

_f = np.float32


@step
def weigh_evidence(model: Parameters, features: Features, vectors: Vectors) -> float:
    """Fill in each feature's IDF and evidence. Return their sum: the log-likelihood ratio."""
    size, known = features.size[0], vectors.known
    norm = _fill_idf(model, features, vectors)
    spam_share = class_share(model, MASS)
    per_spam, per_ham = _f(1 / spam_share), _f(1 / (1 - spam_share))
    total = 0.0
    for i in range(size):
        spam = known[MASS + SPAM, i] * per_spam + _f(SMOOTHING)
        ham = known[MASS + HAM, i] * per_ham + _f(SMOOTHING)
        vectors.evidence[i] = (
            features.counts[i] * vectors.idf[i] * _f(1 / norm) * math.log(spam / ham)
        )
        total += vectors.evidence[i]
    return total


@step
def prior(model: Parameters) -> float:
    return math.log((model.totals[LESSONS + SPAM] + 1) / (model.totals[LESSONS + HAM] + 1))


@step
def class_share(model: Parameters, column: int) -> float:
    """Spam's share of a total."""
    spam, ham = model.totals[column + SPAM], model.totals[column + HAM]
    return float((spam + 1e-3) / (spam + ham + 2e-3))


@step
def count(model: Parameters, features: Features, vectors: Vectors, label: int) -> None:
    """Learn a lesson: first its document frequencies, then its TF-IDF values under them."""
    size = features.size[0]
    model.totals[LESSONS + label] += 1
    model.totals[SEEN + label] += size
    for i in range(size):
        vectors.known[SEEN + label, i] += 1
    norm = _fill_idf(model, features, vectors)
    for i in range(size):
        value = features.counts[i] * vectors.idf[i] * _f(1 / norm)
        model.table[features.rows[i], SEEN + label] += 1
        model.table[features.rows[i], MASS + label] += value
        model.totals[MASS + label] += value


@step
def leave_out(features: Features, vectors: Vectors, label: int, weight: float) -> None:
    """Take a lesson's own counts out of what was looked up, as if it had not been learned.

    Its TF-IDF values were not kept, so it gives back an even share of each feature's mass.
    """
    for i in range(features.size[0]):
        seen = vectors.known[SEEN + label, i]
        left = seen - _f(weight)
        left = left if left > _f(1e-3 * weight) else _f(0)
        vectors.known[SEEN + label, i] = left
        vectors.known[MASS + label, i] *= left / max(seen, _f(1e-9))


@step
def uncount(
    model: Parameters, features: Features, vectors: Vectors, label: int, weight: float
) -> None:
    leave_out(features, vectors, label, weight)
    model.totals[LESSONS + label] = max(0.0, model.totals[LESSONS + label] - weight)
    for i in range(features.size[0]):
        for column in (SEEN + label, MASS + label):
            removed = model.table[features.rows[i], column] - vectors.known[column, i]
            model.totals[column] = max(0.0, model.totals[column] - removed)
            model.table[features.rows[i], column] = vectors.known[column, i]


@step
def _fill_idf(model: Parameters, features: Features, vectors: Vectors) -> float:
    """Smoothed inverse document frequencies. Return the length of the TF-IDF vector."""
    lessons = _f(1 + model.totals[LESSONS + HAM] + model.totals[LESSONS + SPAM])
    squares = 1e-12
    for i in range(features.size[0]):
        seen = _f(1) + vectors.known[SEEN + HAM, i] + vectors.known[SEEN + SPAM, i]
        vectors.idf[i] = _f(1) + math.log(max(lessons / seen, _f(1)))
        squares += (features.counts[i] * vectors.idf[i]) ** 2
    return math.sqrt(squares)

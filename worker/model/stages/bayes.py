"""The first stage: multinomial naive Bayes over running TF-IDF."""

import math

import numpy as np

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.engine.vector import Floats, dot, log
from smsfilter.worker.model.stages.features import Features
from smsfilter.worker.model.stages.parameters import (
    EVIDENCE,
    HAM,
    LESSONS,
    MASS,
    SEEN,
    SPAM,
    Parameters,
    Vectors,
)

# SMOOTHING is naive Bayes' additive smoothing. It is split between ham and spam in proportion to
# each class's total TF-IDF, so that a feature that was never seen favours neither class.
SMOOTHING = 0.1
# Beyond MATURE_LESSONS lessons, the smoothing grows in proportion to the number of lessons.
# Otherwise a thousand copies of one message would make each of its features conclusive.
MATURE_LESSONS = 4000

_f = np.float32


@subroutine
def weigh_evidence(model: Parameters, features: Features, vectors: Vectors) -> float:
    """Return a message's naive Bayes evidence: the log-likelihood ratio of spam to ham.

    Each feature's TF-IDF and log-ratio are also stored in `vectors`.
    """
    size, known, evidence = features.size[0], vectors.known, vectors.evidence
    vectors.scales[EVIDENCE] = 1 / _fill_tf_idf(model, features, vectors)
    log_ratios(model, MASS, SMOOTHING, known, size, evidence)
    return float(dot(vectors.tf_idf, evidence, size) * vectors.scales[EVIDENCE])


@subroutine
def log_ratios(
    model: Parameters, column: int, smoothing: float, known: Floats, size: int, out: Floats
) -> None:
    """Write to `out` each feature's smoothed log-ratio of spam to ham, adjusted for class size."""
    spam_total, ham_total = model.totals[column + SPAM] + 1e-3, model.totals[column + HAM] + 1e-3
    per_spam, per_ham = _f(1 + ham_total / spam_total), _f(1 + spam_total / ham_total)
    lessons = model.totals[LESSONS + HAM] + model.totals[LESSONS + SPAM]
    extra = _f(smoothing * max(1.0, lessons / MATURE_LESSONS))
    spam, ham = known[column + SPAM], known[column + HAM]
    for i in range(size):
        out[i] = log((spam[i] * per_spam + extra) / (ham[i] * per_ham + extra))


@subroutine
def familiarity(features: Features, vectors: Vectors) -> float:
    """Return the share of a message's features that the model has seen in spam lessons.

    Each feature is weighted by its squared IDF. Otherwise the common features, which every text
    has, would make any text look familiar. `weigh_evidence` must have filled in `vectors` for this
    message.
    """
    seen = everything = 1e-9
    for i in range(features.size[0]):
        weight = (vectors.tf_idf[i] / features.counts[i] - _f(1)) ** 2
        everything += weight
        seen += weight * (vectors.known[SEEN + SPAM, i] > 0)
    return seen / everything


@subroutine
def prior(model: Parameters) -> float:
    return math.log((model.totals[LESSONS + SPAM] + 1) / (model.totals[LESSONS + HAM] + 1))


@subroutine
def count(model: Parameters, features: Features, vectors: Vectors, label: int) -> None:
    """Add a lesson to the naive Bayes counts.

    The document frequencies are updated first, so that the TF-IDF values that are added to the
    lesson's class already take this lesson into account.
    """
    size = features.size[0]
    model.totals[LESSONS + label] += 1
    model.totals[SEEN + label] += size
    for i in range(size):
        vectors.known[SEEN + label, i] += 1
    scale = _f(1 / _fill_tf_idf(model, features, vectors))
    mass = 0.0
    for i in range(size):
        value = vectors.tf_idf[i] * scale
        model.table[features.rows[i], SEEN + label] += 1
        model.table[features.rows[i], MASS + label] += value
        mass += value
    model.totals[MASS + label] += mass


@subroutine
def leave_out(features: Features, vectors: Vectors, label: int, weight: float) -> None:
    """Subtract a lesson's own counts from `vectors`, as if the lesson had not been learned.

    The model itself is not changed. The TF-IDF values that the lesson added were not stored, so
    they are estimated. For example, if the lesson is one of four in its class that had a feature,
    that feature's sum of TF-IDF is reduced by a quarter.
    """
    seen, mass = vectors.known[SEEN + label], vectors.known[MASS + label]
    for i in range(features.size[0]):
        left = seen[i] - _f(weight)
        left = left if left > _f(1e-3 * weight) else _f(0)
        mass[i] *= left / max(seen[i], _f(1e-9))
        seen[i] = left


@subroutine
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


@subroutine
def _fill_tf_idf(model: Parameters, features: Features, vectors: Vectors) -> float:
    """Fill in each feature's TF-IDF, with a smoothed IDF. Return the vector's Euclidean norm."""
    lessons = _f(1 + model.totals[LESSONS + HAM] + model.totals[LESSONS + SPAM])
    size, counts, tf_idf = features.size[0], features.counts, vectors.tf_idf
    spam, ham = vectors.known[SEEN + SPAM], vectors.known[SEEN + HAM]
    for i in range(size):
        rarity = max(lessons / (_f(1) + spam[i] + ham[i]), _f(1))
        tf_idf[i] = counts[i] * (_f(1) + log(rarity))
    return math.sqrt(dot(tf_idf, tf_idf, size) + 1e-12)

"""Reverse the gradient steps that the logistic regression took on a lesson that is withdrawn.

Each step changed a weight by the prediction error times the lesson's input for that weight, scaled
by AdaGrad. The inputs can be computed again from the lesson's text. So two more numbers are enough
to reverse all the steps: the sum of their errors, and the sum of their squared errors. Neither sum
is stored. Both are recovered from the weights of the features that only this lesson has, because no
other lesson has changed those weights.
"""

import math

from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.engine.vector import Floats
from smsfilter.worker.model.stages.features import Features
from smsfilter.worker.model.stages.logistic import (
    FIRST_STEP_DAMPING,
    RATE,
    SHARED_RATE,
    bayes_scale,
    store_weights,
)
from smsfilter.worker.model.stages.parameters import (
    BAYES_WEIGHT,
    HAM,
    RATIO,
    RATIO_WEIGHT,
    SEEN,
    SPAM,
    TEXT,
    TEXT_WEIGHT,
    Parameters,
    Vectors,
)


@subroutine
def retract(model: Parameters, features: Features, vectors: Vectors, evidence: float) -> bool:
    """Reverse the gradient steps that were taken on a lesson, and return whether that worked.

    The caller must first remove the lesson's naive Bayes counts, and score the lesson's text to
    fill `vectors`. The steps are worked out from the features that no other lesson has. If the
    lesson has no such feature, nothing is changed and the result is False.
    """
    size, known, totals = features.size[0], vectors.known, model.totals
    errors, squares = _read_steps(vectors, size)
    if not squares:
        return False
    trusted = evidence * bayes_scale(size)
    others = max(0.0, totals[BAYES_WEIGHT + 1] - squares * trusted**2)
    rate = SHARED_RATE * _mean_rate(others, totals[BAYES_WEIGHT + 1], 1.0)
    # Undo the lesson's effect on the weight that the regression gives to the naive Bayes evidence.
    # Its effect on the bias is not undone, because relearning other lessons later corrects the
    # bias.
    totals[BAYES_WEIGHT] += rate * errors * trusted
    _retract(known, TEXT_WEIGHT, vectors.text, vectors.scales[TEXT], errors, squares, size)
    _retract(known, RATIO_WEIGHT, vectors.ratio, vectors.scales[RATIO], errors, squares, size)
    store_weights(model, features, vectors)
    return True


@subroutine
def is_outvoted(vectors: Vectors, size: int, label: int, evidence: float) -> bool:
    """Return whether the model's other lessons contradict `label`, a text's withdrawn label.

    They contradict it if the text seems to have been taught more often with the opposite label. The
    model counts features and not whole texts, so this is an estimate. If one of the text's features
    was in only 2 spam lessons, the text was taught as spam at most twice. The lowest such count for
    spam is compared with the lowest for ham. If both are 0, the result is whether the text's naive
    Bayes `evidence` favours the opposite label.
    """
    same = other = math.inf
    for i in range(size):
        same = min(same, vectors.known[SEEN + label, i])
        other = min(other, vectors.known[SEEN + 1 - label, i])
    return other > same if same or other else (evidence > 0) != label


@subroutine
def _read_steps(vectors: Vectors, size: int) -> tuple[float, float]:
    known, moved, squared, reach, length = vectors.known, 0.0, 0.0, 1e-12, 1e-12
    for i in range(size):
        if not _seen(known, i):
            value, squares = vectors.text[i] * vectors.scales[TEXT], known[TEXT_WEIGHT + 1, i]
            moved += known[TEXT_WEIGHT, i]
            reach += RATE * value * _mean_rate(0.0, float(squares), FIRST_STEP_DAMPING)
            squared += squares
            length += value**2
    return -moved / reach, squared / length


@subroutine
def _retract(
    known: Floats,
    column: int,
    inputs: Floats,
    scale: float,
    errors: float,
    squared: float,
    size: int,
) -> None:
    weights, squares = known[column], known[column + 1]
    for i in range(size):
        value, now = inputs[i] * scale, float(squares[i])
        others = max(0.0, now - squared * value**2)
        weights[i] += RATE * errors * value * _mean_rate(others, now, FIRST_STEP_DAMPING)
        squares[i] = others
        if not _seen(known, i):
            weights[i] = squares[i] = 0


@subroutine
def _mean_rate(before: float, after: float, damping: float) -> float:
    """Return the mean factor by which AdaGrad scaled a weight's steps over a period.

    In that period, the weight's sum of squared gradients grew from `before` to `after`.
    """
    return 2 / (math.sqrt(before + damping) + math.sqrt(after + damping))


@subroutine
def _seen(known: Floats, i: int) -> float:
    return float(known[SEEN + HAM, i] + known[SEEN + SPAM, i])

"""Adjust a text's log-odds of spam by its sender's kind and its sender's earlier labels.

This is the model's third stage, after naive Bayes and the logistic regression on the text, neither
of which uses senders. It is a logistic regression with six inputs, learned by Newton's method one
lesson at a time. A message with no sender skips this stage.

The weights learn only from messages that arrived with their labels, and not from late labels.
People label the spam that comes from phone numbers, but seldom the ordinary chat. Late labels would
therefore teach the stage that a phone number means spam, and it would block chat.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from smsfilter.store.policy.senders import SHORTEST_NUMBER
from smsfilter.worker.model.engine.compiled import subroutine
from smsfilter.worker.model.stages.logistic import probability
from smsfilter.worker.model.text.characters import Characters
from smsfilter.worker.model.text.links import LINK
from smsfilter.worker.model.text.spelling import PHONE_DIGITS

NO_SENDER = 0
# A sender's "shape" is its kind: a name, a short code or a phone number. Each value is also the
# index of that shape's input in the sender stage's regression.
_NAME, _SHORT_CODE, _NUMBER = 1, 2, 3
_HISTORY, _TEXT, _TEXT_IF_MIXED, _INPUTS = 0, 4, 5, 6
_FIRST_HISTORY_WEIGHT, _FIRST_VARIANCE = 0.7, 0.5
# Each lesson adds `_DRIFT` to the variance of every weight, so that the weights never stop adapting
# to changes in the traffic.
_DRIFT = 1e-5
# The text's log-odds are clipped to ±`_SUREST` before they are used as an input of this stage.
_SUREST = 12.0
# Senders can be forged, so a sender's good history may lower a spam-like text's log-odds only to a
# floor. The floor is `_KEPT * (log-odds - threshold)`, and applies to log-odds above the threshold.
# The threshold is `_DOUBT_WITH_CONTACT` if the text has a link or a phone number, and otherwise
# `_DOUBT`. For example, log-odds of 6 with a link can fall no lower than 0.4 * (6 - 1) = 2.
_DOUBT_WITH_CONTACT, _DOUBT, _KEPT = 1.0, 3.75, 0.4
_LINK, _SHORTEST_PHONE = ord(LINK), PHONE_DIGITS.start

# A `Weights` array holds the state of the regression that adjusts a score for the message's sender.
# Row 0 has its six weights, row 1 has the current message's inputs, and row 2 is scratch space. The
# remaining rows are the weights' covariance matrix.
Weights = NDArray[np.float64]
# A `Known` tuple describes a sender: its kind (name, short code or phone number), its number of ham
# lessons and its number of spam lessons.
Known = tuple[int, int, int]
_WEIGHTS, _AT_HAND, _SPARE, _COVARIANCE = range(4)
SHAPE = (_COVARIANCE + _INPUTS, _INPUTS)


class SenderStage:
    """The sender stage's weights, and each sender's counts of lessons in the replay memory."""

    def __init__(self) -> None:
        self.weights = np.zeros(SHAPE)
        self.weights[_WEIGHTS, _HISTORY] = _FIRST_HISTORY_WEIGHT
        self.weights[_COVARIANCE:] = _FIRST_VARIANCE * np.eye(_INPUTS)
        self._ham, self._spam = self._lessons = Counter[str](), Counter[str]()

    def count(self, sender: str | None, label: int, change: int) -> None:
        if sender:
            self._lessons[label][sender] += change
            if not self._lessons[label][sender]:
                del self._lessons[label][sender]

    def known(self, sender: str | None) -> Known:
        """Return a sender's kind (name, short code or number) and its ham and spam lesson counts.

        `sender` must already be normalised by `store.policy.senders.canonical`.
        """
        if not sender:
            return NO_SENDER, 0, 0
        if not sender[1:].isdecimal():
            shape = _NAME
        else:
            shape = _SHORT_CODE if len(sender) < SHORTEST_NUMBER else _NUMBER
        return shape, self._ham.get(sender, 0), self._spam.get(sender, 0)

    def known_of_each(self, senders: Sequence[str | None]) -> NDArray[np.int64]:
        """Return an array with a row per sender: its kind, and its ham and spam lesson counts."""
        rows = {sender: row for row, sender in enumerate({*senders})}
        known = np.fromiter(chain.from_iterable(map(self.known, rows)), np.int64, 3 * len(rows))
        return known.reshape(-1, 3)[[*map(rows.__getitem__, senders)]]

    def stored_weights(self) -> list[list[float]]:
        return [self.weights[_WEIGHTS].tolist(), *self.weights[_COVARIANCE:].tolist()]

    def restore_weights(self, stored: list[list[float]]) -> None:
        """Load the output of `stored_weights`. Raise ValueError if it has the wrong size."""
        self.weights[[_WEIGHTS, *range(_COVARIANCE, SHAPE[0])]] = np.reshape(stored, (-1, _INPUTS))


@subroutine
def with_sender(weights: Weights, known: NDArray[np.int64], odds: float, text: Characters) -> float:
    """Return a text's log-odds `odds`, adjusted for the kind and the history of its sender."""
    moved = _move(weights, known, odds)
    if odds <= _DOUBT_WITH_CONTACT or moved >= _KEPT * (odds - _DOUBT_WITH_CONTACT):
        return moved
    doubt = _DOUBT_WITH_CONTACT if _has_contact(text) else _DOUBT
    return max(moved, _KEPT * (odds - doubt)) if odds > doubt else moved


@subroutine
def learn_sender(weights: Weights, known: NDArray[np.int64], odds: float, label: int) -> None:
    score = probability(_move(weights, known, odds))
    inputs, along, covariance = weights[_AT_HAND], weights[_SPARE], weights[_COVARIANCE:]
    curvature, spread = score * (1 - score), 0.0
    for i in range(_INPUTS):
        along[i] = 0
        for j in range(_INPUTS):
            along[i] += covariance[i, j] * inputs[j]
        spread += along[i] * inputs[i]
    damping = 1 + curvature * spread
    for i in range(_INPUTS):
        weights[_WEIGHTS, i] -= (score - label) * along[i] / damping
        for j in range(_INPUTS):
            covariance[i, j] -= along[i] * along[j] * curvature / damping
        covariance[i, i] = min(_FIRST_VARIANCE, covariance[i, i] + _DRIFT)


@subroutine
def _move(weights: Weights, known: NDArray[np.int64], odds: float) -> float:
    inputs, ham, spam = weights[_AT_HAND], known[1], known[2]
    inputs[:] = 0
    inputs[known[0]] = 1
    inputs[_HISTORY] = math.log((spam + 0.5) / (ham + 0.5))
    inputs[_TEXT] = max(-_SUREST, min(_SUREST, odds)) / 3
    inputs[_TEXT_IF_MIXED] = inputs[_TEXT] * 4 * spam * ham / (spam + ham + 1) ** 2
    for i in range(_INPUTS):
        odds += weights[_WEIGHTS, i] * inputs[i]
    return odds


@subroutine
def _has_contact(text: Characters) -> bool:
    digits = 0
    for code in text:
        digits = digits + 1 if ord("0") <= code <= ord("9") else 0
        if code == _LINK or digits == _SHORTEST_PHONE:
            return True
    return False

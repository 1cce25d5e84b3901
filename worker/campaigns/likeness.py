"""Rank a message's familiarity to the model among that of the most recent spam lessons."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from smsfilter.worker.campaigns.near_copies import NearCopies, add, find
from smsfilter.worker.campaigns.signature import HASHES, Signatures, sign
from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.engine.kernels import LOW_SCORE
from smsfilter.worker.model.engine.program import Run
from smsfilter.worker.model.model import Model
from smsfilter.worker.model.stages.parameters import SPAM
from smsfilter.worker.model.text.characters import Characters, character_table

TAUGHT = 0.97  # A message that is this familiar has been taught, or very nearly.
_REFERENCE, _RECALLED = 250, 1000
_GROWN = 250  # A model is young until it has been taught this many different spam texts.
# A young model lowers each familiarity: by up to `_GROWTH` because the model is still growing, and
# by up to `_WEAK_SCORE` more if the message's score is weak.
_GROWTH, _WEAK_SCORE = 0.05, 0.8
_STRONG_LOG_ODDS = 4.6  # A score of 0.99.
# A would-be block is a score of at least `_WOULD_BLOCK`. A model is no longer young once late
# labels, which describe live traffic, have confirmed `_CONFIRMED` would-be blocks as spam. A
# would-be block that is labelled ham lowers that count by half of `_CONFIRMED`.
_CONFIRMED, _WOULD_BLOCK = 12, 0.9


class Reference(Struct):
    """The newest spam lessons, without near-copies, in the form that a snapshot stores."""

    written: int
    familiarities: list[float]  # Each lesson's familiarity just before the model learned it.
    signatures: bytes
    confirmed: int = 0  # See `_CONFIRMED`.


class Findings(NamedTuple):
    """For each operation of a run, how its text compared with the lessons before it."""

    signatures: Signatures  # Filled in only for the texts that were ranked.
    # The rank of each text's familiarity among those of the reference, from 0 to 1, or -1 if the
    # text was not ranked. For spam of a kind that the model knows, all ranks are equally likely.
    ranks: NDArray[np.float64]


class Likeness:
    """Compares how familiar each text is to the model with how familiar its recent spam was."""

    def __init__(self, model: Model, reference: Reference | None) -> None:
        self._spam = NearCopies.empty(_REFERENCE)
        self._familiarities = np.zeros(_REFERENCE)  # Indexed by the rows of `_spam`.
        # An array of one element, for the kernel to update.
        self._confirmed = np.zeros(1, np.int64)
        if reference:
            self._spam = NearCopies.from_bytes(_REFERENCE, reference.signatures, reference.written)
            self._familiarities[:], self._confirmed[0] = (
                reference.familiarities,
                reference.confirmed,
            )
        else:
            lessons = sorted(model.memory, key=lambda lesson: lesson.learned_at)
            self.follow(model.recall([old for old in lessons if old.label == SPAM][-_RECALLED:]))

    def follow(self, run: Run, late: Sequence[int] = ()) -> Findings:
        """Rank a run's texts. `late` has the places of the operations that learn late labels."""
        size = len(run.operations)
        is_late = np.zeros(size, np.bool_)
        is_late[[*late]] = True
        found = Findings(np.empty((size, HASHES), np.uint16), np.full(size, -1.0))
        state = self._confirmed, self._familiarities
        _follow(*run[:-1], is_late, character_table(), *found, *state, *self._spam)
        return found

    def reference(self) -> Reference:
        spam, familiarities = self._spam, self._familiarities.tolist()
        return Reference(spam.written, familiarities, spam.to_bytes(), self._confirmed.item())


def check_reference(reference: Reference) -> None:
    """Raise ValueError if a reference's sizes or counts are wrong. The kernel checks no bounds."""
    sizes = len(reference.familiarities), len(reference.signatures)
    if reference.written < 0 or sizes != (_REFERENCE, 2 * HASHES * _REFERENCE):
        raise ValueError("its reference has the wrong size")
    if not 0 <= reference.confirmed <= _CONFIRMED:
        raise ValueError("its count of confirmed blocks is out of range")


@kernel
def _follow(
    texts: Characters,
    ends: NDArray[np.int64],
    operations: NDArray[np.int64],
    scores: NDArray[np.float64],
    familiarities: NDArray[np.float64],
    is_late: NDArray[np.bool_],
    characters: Characters,
    signatures: Signatures,
    ranks: NDArray[np.float64],
    confirmed: NDArray[np.int64],
    known_familiarities: NDArray[np.float64],
    *table: Any,
) -> None:
    """Rank each text of a run, and add new spam lessons to the reference.

    The arguments are plain arrays, since numba takes several times as long to unpack tuples.
    """
    spam = NearCopies(*table)
    for i in range(len(operations)):
        is_spam = operations[i] & 1 == SPAM
        is_checked = is_late[i] and scores[i] >= _WOULD_BLOCK
        if is_checked and not is_spam:
            confirmed[0] = max(0, confirmed[0] - _CONFIRMED // 2)
        if familiarities[i] >= TAUGHT or not (is_spam or scores[i] >= LOW_SCORE):
            continue
        sign(texts[ends[i - 1] if i else 0 : ends[i]], characters, signatures[i])
        discounted = familiarities[i] - _discount(spam.counter[0], confirmed[0], scores[i])
        ranks[i] = _rank(known_familiarities, spam.counter[0], discounted)
        if is_spam and find(spam, signatures[i]) < 0:
            known_familiarities[add(spam, signatures[i], 0)] = familiarities[i]
            confirmed[0] = min(_CONFIRMED, confirmed[0] + is_checked)


@subroutine
def _discount(written: int, confirmed: int, score: float) -> float:
    """Return how much to take off a message's familiarity because the model is young.

    A young model grows so fast that every text is more familiar to it than the reference was. Such
    a model also finds ham of a kind it has never seen nearly as familiar as the spam it has
    learned, but gives that ham weaker scores.
    """
    youth = max(0.0, 1 - written / _GROWN) * (1 - confirmed / _CONFIRMED)
    log_odds = math.log(max(score, 0.5) / max(1 - score, 1e-9))
    return youth * (_GROWTH + _WEAK_SCORE * max(0.0, 1 - log_odds / _STRONG_LOG_ODDS))


@subroutine
def _rank(known: NDArray[np.float64], written: int, familiarity: float) -> float:
    """Return the share of recent spam lessons that were less familiar to the model than this.

    The first quarter of all the lessons is left out, because at first nothing was familiar.
    """
    count, below = min(_REFERENCE, (3 * written + 3) // 4), 0
    for age in range(count):
        below += known[(written - 1 - age) % _REFERENCE] < familiarity
    return (below + 0.5) / (count + 1)

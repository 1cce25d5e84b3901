"""Measure how much each message looks like the spam that the model has been taught.

A text's familiarity is the weighted share of its features that the model has seen in spam. Its rank
is the share of recent spam lessons that had a lower familiarity when they were new. A message with
a low rank may be delivered as `unsure` despite a high score: see `policy/hold.py`.
"""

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

# A message with a familiarity of `TAUGHT` or more is nearly the same as spam that the model was
# taught, so it is never held as unfamiliar.
TAUGHT = 0.97
_REFERENCE, _RECALLED = 250, 1000
# A model that knows little spam is quicker to start a hold, in which unfamiliar messages are not
# blocked. That extra caution fades to nothing as the model learns `_GROWN` different spam texts.
_GROWN = 250
# A model with few spam lessons overrates how familiar a message is, so the message's familiarity is
# lowered before it is compared with theirs. Up to `_GROWTH` is subtracted for every message, and up
# to `_WEAK_SCORE` more for a message whose score is well below 0.99.
_GROWTH, _WEAK_SCORE = 0.05, 0.8
_STRONG_LOG_ODDS = 4.6  # `_STRONG_LOG_ODDS` is a score of 0.99, expressed as log-odds.
# A model with few spam lessons is quicker to start a hold, in which unfamiliar messages are not
# blocked. That extra caution fades as late labels prove the model's high scores right. The proof is
# a count, over messages that scored at least `_WOULD_BLOCK`. A spam label on a new text adds one,
# and a ham label subtracts half of `_CONFIRMED`. At `_CONFIRMED`, the extra caution is gone.
_CONFIRMED, _WOULD_BLOCK = 12, 0.9


class Reference(Struct):
    """Holds the signatures and familiarities of the newest spam lessons, as a snapshot stores them.

    New messages are ranked against these lessons. Near-copies count as one lesson.
    """

    written: int
    # `familiarities` has each spam lesson's familiarity just before the model learned that lesson.
    familiarities: list[float]
    signatures: bytes
    # `confirmed` counts the high-scoring messages that late labels have confirmed as spam, up to
    # `_CONFIRMED`.
    confirmed: int = 0


class Findings(NamedTuple):
    """Holds a signature and a rank for each text in a batch that the model scored or learned.

    The rank says how familiar the text is to the model, compared with recent spam lessons.
    """

    # `signatures` has a row for each text. Only some texts get a familiarity rank, and the rows of
    # the others are left uninitialised, so do not read a row whose entry in `ranks` is -1.
    signatures: Signatures
    # `ranks` has, for each text, the share of recent spam lessons that were less familiar to the
    # model than that text, from 0 to 1. It has -1 for a text that was not ranked. Spam of a kind
    # that the model knows gets ranks that are spread evenly from 0 to 1, so many low ranks are a
    # sign of unfamiliar traffic.
    ranks: NDArray[np.float64]


class Likeness:
    """Ranks how familiar each text is to the model, compared with its recent spam lessons."""

    def __init__(self, model: Model, reference: Reference | None) -> None:
        self._spam = NearCopies.empty(_REFERENCE)
        # `_familiarities[row]` is the familiarity of the spam lesson whose signature is in that row
        # of `_spam`.
        self._familiarities = np.zeros(_REFERENCE)
        # `_confirmed` counts the high-scoring messages that late labels have confirmed as spam. It
        # is an array of one element, so that the kernel can update it in place.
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
        """Rank the familiarity of each text in a batch that the model has just scored or learned.

        The batch's spam lessons are remembered, to rank later texts against. `late` has the indexes
        of the batch's operations that learn a late label.
        """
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
    """Raise ValueError if a snapshot's table of recent spam lessons has a wrong size or count.

    This must be checked first, because the kernel that reads the table does not check array bounds.
    """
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
    """Rank the familiarity of each text in a batch, and add new spam lessons to the recent ones.

    The arguments are separate arrays, because numba takes several times as long to unpack tuples.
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
    """Return how much to subtract from a text's familiarity while the model has few spam lessons.

    A text's familiarity is compared with the familiarity that each spam lesson had when it was new.
    With few lessons, that comparison flatters the text in two ways. First, the model has learned
    much since those lessons, so every text now looks more familiar than they did. Second, a new
    kind of ham looks nearly as familiar as spam. Such ham does score lower than spam, so more is
    subtracted for a lower score.
    """
    youth = max(0.0, 1 - written / _GROWN) * (1 - confirmed / _CONFIRMED)
    log_odds = math.log(max(score, 0.5) / max(1 - score, 1e-9))
    return youth * (_GROWTH + _WEAK_SCORE * max(0.0, 1 - log_odds / _STRONG_LOG_ODDS))


@subroutine
def _rank(known: NDArray[np.float64], written: int, familiarity: float) -> float:
    """Return the share of recent spam lessons that were less familiar than a message is.

    A text's familiarity is the share of its features that earlier spam also had. "Recent" means the
    newest `_REFERENCE` spam lessons at most. The oldest quarter of all spam lessons is always left
    out, because the model knew too little to find them familiar when it learned them.
    """
    count, below = min(_REFERENCE, (3 * written + 3) // 4), 0
    for age in range(count):
        below += known[(written - 1 - age) % _REFERENCE] < familiarity
    return (below + 0.5) / (count + 1)

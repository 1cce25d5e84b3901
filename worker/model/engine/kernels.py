"""The compiled loop that runs a batch of operations, such as scoring and learning, in order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine.compiled import kernel, subroutine
from smsfilter.worker.model.engine.vector import Floats
from smsfilter.worker.model.stages import bayes, logistic, unlearning
from smsfilter.worker.model.stages.features import Features, extract
from smsfilter.worker.model.stages.mending import mend
from smsfilter.worker.model.stages.parameters import Parameters, Vectors, fade, look_up
from smsfilter.worker.model.stages.passage import find_passage, is_long
from smsfilter.worker.model.stages.senders import NO_SENDER, learn_sender, with_sender
from smsfilter.worker.model.text.characters import Characters
from smsfilter.worker.model.text.cleaning import DISGUISED

# These are the codes of the operations that `run` performs. INSPECT scores a whole text and stores
# each feature's share of the log-odds in `Workspace.pushes`. RECALL scores a lesson as if the model
# had not learned it.
SCORE, INSPECT, SCORE_AND_LEARN, LEARN, REPLAY, UNLEARN, FADE, RECALL = range(8)

# DISGUISE_LOG_ODDS is added to the log-odds of a text that disguises its words, for example with
# look-alike letters from another alphabet. The value is fixed, not learned, because legitimate
# senders have no reason to hide their words.
DISGUISE_LOG_ODDS = 1.5
# PASSAGE_PENALTY is subtracted from the log-odds of a long text's most spam-like passage, because
# the worst of many passages overstates how spam-like the whole message is.
PASSAGE_PENALTY = 3.5
# If a new lesson's score differs from its label (0 or 1) by at least WRONG, the gradient step is
# repeated until the difference is below AGREED, for up to MAX_STEPS steps in all.
MAX_STEPS, WRONG, AGREED = 8, 0.5, 0.2
# MAX_STEPS_BACK and RESTORED limit the fallback way of unlearning a withdrawn lesson. Normally the
# lesson's gradient steps are reversed, by working them out from the features that only this lesson
# has. The fallback is used if it has no such features, and the other lessons contradict its label.
# The model is then trained on the text with the opposite label, for up to MAX_STEPS_BACK steps or
# until the error is below RESTORED.
MAX_STEPS_BACK, RESTORED = 50, 0.02
# To save time, familiarity is not computed for a text that scores below LOW_SCORE, unless the text
# is longer than one SMS or is a spam lesson.
LOW_SCORE = 0.1
# If a text's log-odds are at least SURE, it is clearly spam already, so the model does not try to
# rejoin split words such as "Fr ee".
SURE = 6.0
NEGLIGIBLE = 1e-5  # The gradient step is skipped if the score is within NEGLIGIBLE of the label.

_DISGUISED = ord(DISGUISED)


class Workspace(NamedTuple):
    """Preallocated arrays for the compiled `run` loop, so that the loop allocates no memory."""

    characters: Characters
    features: Features
    vectors: Vectors
    pushes: Floats
    sums: Floats
    cuts: NDArray[np.int32]
    mended: Characters
    # `judged` says which part of the text decided the last score, as [start, end, copy length].
    # A text may be scored through a copy in which split words such as "Fr ee" are rejoined. That
    # copy is in `mended`, and start and end are then positions in the copy. If no copy was used,
    # the copy length is 0, and start and end are positions in the original text.
    judged: NDArray[np.int64]
    # `odds` holds the log-odds of the last score, before and after the correction for the sender.
    odds: NDArray[np.float64]


@kernel
def run(
    model: Parameters,
    is_two_stage: bool,
    space: Workspace,
    texts: Characters,
    ends: NDArray[np.int64],
    operations: NDArray[np.int64],
    weights: NDArray[np.float64],
    senders: NDArray[np.int64],
    scores: NDArray[np.float64],
    familiarities: NDArray[np.float64],
    judged: NDArray[np.float64],
) -> None:
    """Run a batch of operations, such as scoring or learning a text, on the model in order.

    Operation i has a text, and these inputs:

    - `operations[i]` is `2 * code + label`, where the code is a constant such as SCORE.
    - `senders[i]` describes the text's sender. `senders` is empty if no text has a sender.
    - `weights[i]` is a number whose meaning depends on the operation:
      - For UNLEARN, REPLAY and RECALL, it is how much the earlier lesson counts in the model now.
      - For FADE, it is the factor by which all counts shrink.
      - For a new lesson, it is 1 if the model should also learn from the sender (the message
        arrived with its label), and otherwise 0.

    `judged` is an optional cache of scores: see `repeats.Judged`. With a cache, every operation
    must be SCORE, and `weights[i]` is the index of the text's row in the cache.
    """
    features, vectors = space.features, space.vectors
    for i in range(len(operations)):
        operation, label = operations[i] >> 1, operations[i] & 1
        text = texts[ends[i - 1] if i else 0 : ends[i]]
        familiarities[i] = 1
        if operation == FADE:
            fade(model, weights[i])
        if operation == FADE:
            continue

        has_sender = is_two_stage and len(senders) > 0 and senders[i, 0] != NO_SENDER
        row = int(weights[i]) if len(judged) else -1
        if row >= 0 and not np.isnan(judged[row, 0]):
            decided, familiarities[i] = judged[row, 0], judged[row, 1]
            if has_sender:
                decided = with_sender(model.senders, senders[i], decided, text)
            scores[i] = logistic.probability(decided)
            continue

        _read(model, space, text)
        if operation == UNLEARN:
            bayes.uncount(model, features, vectors, label, weights[i])
            if is_two_stage:
                _retract(model, space, text, label)
            continue
        if operation == REPLAY or operation == RECALL:
            bayes.leave_out(features, vectors, label, weights[i])

        evidence, odds = _judge(model, is_two_stage, space, text)
        scores[i] = logistic.probability(odds)
        may_be_spam = label or scores[i] >= LOW_SCORE or is_long(features, len(text))
        if may_be_spam and operation != REPLAY:
            familiarities[i] = bayes.familiarity(features, vectors)
        if operation == RECALL:
            continue
        space.judged[0], space.judged[1], space.judged[2] = 0, len(text), 0
        decided = odds
        if operation == INSPECT:
            logistic.fill_pushes(vectors, features.size[0], is_two_stage, space.pushes)
        elif operation <= SCORE_AND_LEARN and is_two_stage:
            decided, has_read_others = _look_closer(model, space, text, odds)
            if has_read_others and operation == SCORE_AND_LEARN:
                _read(model, space, text)
                _judge(model, is_two_stage, space, text)
        space.odds[0] = decided
        if row >= 0:
            judged[row, 0], judged[row, 1] = decided, familiarities[i]
        if has_sender:
            decided = with_sender(model.senders, senders[i], decided, text)
            if (operation == LEARN or operation == SCORE_AND_LEARN) and weights[i]:
                learn_sender(model.senders, senders[i], odds, label)
        space.odds[1] = decided
        if decided != odds:
            scores[i] = logistic.probability(decided)

        if operation >= SCORE_AND_LEARN and is_two_stage:
            error = logistic.probability(odds) - label
            if abs(error) > NEGLIGIBLE:
                logistic.descend(model, features, vectors, evidence, error)
            if operation != REPLAY and abs(error) >= WRONG:
                _insist(model, space, text, label, MAX_STEPS - 1, AGREED)
        if operation == LEARN or operation == SCORE_AND_LEARN:
            bayes.count(model, features, vectors, label)


@subroutine
def _read(model: Parameters, space: Workspace, text: Characters) -> None:
    extract(text, space.characters, space.features)
    look_up(model, space.features, space.vectors)


@subroutine
def _judge(
    model: Parameters, is_two_stage: bool, space: Workspace, text: Characters
) -> tuple[float, float]:
    """Return a text's naive Bayes evidence, and its log-odds before the sender's correction.

    `_read` must already have loaded the text's features into `space`.
    """
    evidence = bayes.weigh_evidence(model, space.features, space.vectors)
    if not is_two_stage:
        return evidence, evidence + bayes.prior(model)
    odds = logistic.log_odds(model, space.features, space.vectors, evidence)
    return evidence, odds + _suspicion(text)


@subroutine
def _suspicion(text: Characters) -> float:
    return DISGUISE_LOG_ODDS if len(text) and text[0] == _DISGUISED else 0.0


@subroutine
def _look_closer(
    model: Parameters, space: Workspace, text: Characters, odds: float
) -> tuple[float, bool]:
    """Return a text's log-odds of spam after checking for two tricks that spammers use.

    Words may have been broken up ("Fr ee"), so the text is also scored with them rejoined. A long
    text may have been padded with harmless words, so its most spam-like passage is also scored
    alone. The highest log-odds win.

    The second result is True if the text's own features in `space` may have been overwritten.
    """
    length = mend(model, space.features, text, space.cuts, space.mended) if odds < SURE else 0
    if length:
        mended = space.mended[:length]
        _read(model, space, mended)
        mended_odds = _judge(model, True, space, mended)[1]
        if mended_odds > odds:
            text, odds, space.judged[1], space.judged[2] = mended, mended_odds, length, length
        elif is_long(space.features, length):
            _read(model, space, text)
            _judge(model, True, space, text)
        else:
            return odds, True
    if is_long(space.features, len(text)):
        return _judge_passage(model, space, text, odds), True
    return odds, length > 0


@subroutine
def _judge_passage(model: Parameters, space: Workspace, text: Characters, whole: float) -> float:
    logistic.fill_pushes(space.vectors, space.features.size[0], True, space.pushes)
    start, end = find_passage(space.features, space.pushes, len(text), space.sums, space.cuts)
    _read(model, space, text[start:end])
    odds = _judge(model, True, space, text[start:end])[1] - PASSAGE_PENALTY
    if start:
        odds += _suspicion(text)
    if odds <= whole:
        return whole
    space.judged[0], space.judged[1] = start, end
    return odds


@subroutine
def _retract(model: Parameters, space: Workspace, text: Characters, label: int) -> None:
    """Undo what a withdrawn lesson taught the logistic regression (the second stage).

    The lesson's naive Bayes counts must already have been removed.
    """
    features, vectors = space.features, space.vectors
    evidence, _ = _judge(model, True, space, text)
    is_retracted = unlearning.retract(model, features, vectors, evidence)
    if not is_retracted and unlearning.is_outvoted(vectors, features.size[0], label, evidence):
        _insist(model, space, text, 1 - label, MAX_STEPS_BACK, RESTORED)


@subroutine
def _insist(
    model: Parameters, space: Workspace, text: Characters, label: int, steps: int, agreed: float
) -> None:
    for _ in range(steps):
        evidence, odds = _judge(model, True, space, text)
        error = logistic.probability(odds) - label
        if abs(error) < agreed:
            return
        logistic.descend(model, space.features, space.vectors, evidence, error)

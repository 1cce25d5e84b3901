"""Define `Model`, the spam classifier that scores messages and learns from lessons.

This module decides which lessons to learn or replay, and when to decay old counts. The arithmetic
is done by the compiled code in `engine/kernels.py`.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, msgpack

from smsfilter.store.learning.lessons import Erasure, Lesson, ModelSettings, Step
from smsfilter.store.messages.entries import WARM_UP_LESSONS
from smsfilter.store.policy.senders import PARTY_KEYS, party_key
from smsfilter.worker.model.engine import kernels
from smsfilter.worker.model.engine.program import Program, Run
from smsfilter.worker.model.memory import Memory, Remembered, Ring
from smsfilter.worker.model.repeats import Judged
from smsfilter.worker.model.stages.features import ROWS
from smsfilter.worker.model.stages.parameters import (
    COLUMNS,
    HAM,
    SPAM,
    TABLE_BYTES,
    TOTALS,
    Parameters,
)
from smsfilter.worker.model.stages.senders import SenderStage
from smsfilter.worker.model.text.folding import readable

# Only the first `MAX_LESSON_LENGTH` characters of a text are learned and kept in the replay memory.
# Scoring always uses the whole text.
MAX_LESSON_LENGTH = 1000

_FADES_PER_HALF_LIFE, _MIN_FADE_INTERVAL = 8, 100
# After each new lesson, the model trains again on some old lessons. It replays up to `_MAX_REPLAYS`
# while the new lesson's class has few lessons, and only one once that class has more than
# `_EXTRA_REPLAYS_UNTIL`.
_MAX_REPLAYS, _EXTRA_REPLAYS_UNTIL = 12, 2500
# Old lessons are chosen for replay by the fractional parts of the multiples of `_GOLDEN_RATIO`.
# These spread evenly between 0 and 1, and unlike random numbers need no generator state to be
# saved.
_GOLDEN_RATIO = 0.6180339887498949
_CLASSES = {"ham": HAM, "spam": SPAM}


class Assessment(Struct, frozen=True, gc=False):
    """A message's score, with the model's state at the time of scoring.

    `lessons` is how many lessons the model had learned. `ready` says whether it had enough spam and
    ham lessons for its scores to block messages.
    """

    score: float
    lessons: int
    ready: bool
    # `operation` says where to find this step's raw results: it is an index into the arrays of
    # `Assessments.run`. It is None for a late label from which nothing was learned.
    operation: int | None


class Assessments(NamedTuple):
    """The scores of a batch of steps, stored as one list for each field of `Assessment`.

    `run` holds the raw inputs and results of the compiled code that scored the batch.
    """

    scores: list[float]
    lessons: list[int]
    ready: list[bool]
    operations: Sequence[int | None]
    run: Run

    def as_rows(self) -> list[Assessment]:
        return [*map(Assessment, *self[:-1])]


class ModelState(Struct):
    """A model's whole state as serialisable data, to be stored in a snapshot."""

    settings: ModelSettings
    lessons: int
    replays: int
    taught: tuple[int, int]
    totals: list[float]
    table: memoryview
    memory: tuple[Ring, Ring]
    sender_weights: list[list[float]] | None = None
    # The model's first `senders_kept_from` lessons may have been stored without their senders,
    # because release 0.1.0 kept none. Older snapshots lack this field, and it is then None.
    senders_kept_from: int | None = None


class Model:
    """The spam classifier.

    The same lessons in the same order give the same model, however they are batched.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.is_two_stage = settings.model == "two-stage"
        self.senders = SenderStage()
        self.parameters = Parameters.empty(self.senders.weights)
        self.memory = Memory(settings.replay_memory)
        self.lessons = 0
        self._judged = Judged()
        self._replays = 0
        # The first `_senders_kept_from` lessons may have been stored without their senders, because
        # they may date from a release that did not keep senders.
        self._senders_kept_from = 0
        # `_taught` counts the ham labels and the spam labels that were learned and not withdrawn.
        self._taught = [0, 0]
        self._fade_interval = max(_MIN_FADE_INTERVAL, settings.half_life // _FADES_PER_HALF_LIFE)
        self._fade: float = 0.5 ** (self._fade_interval / settings.half_life)

    @property
    def spam_lessons(self) -> int:
        return self._taught[SPAM]

    @property
    def ham_lessons(self) -> int:
        return self._taught[HAM]

    @property
    def ready(self) -> bool:
        return min(self._taught) >= WARM_UP_LESSONS

    def may_lack_sender(self, lesson: Remembered) -> bool:
        """Return whether an old release may have stored this lesson without its message's sender.

        Release 0.1.0 stored no senders. So the result is True for a lesson that may date from 0.1.0
        and has no sender, recipient or reporter. A lesson from release 0.2.0 can give True as well,
        because 0.2.0 did not record which of its lessons came from 0.1.0.
        """
        return lesson.place < self._senders_kept_from and not (lesson.sender or lesson.parties)

    def note_senders_lacking(self) -> None:
        """Mark all lessons learned so far as coming from release 0.1.0, which stored no senders."""
        self._senders_kept_from = self.lessons

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        """Score texts. This never changes the model."""
        return self._score(readable(texts), ()).as_rows()

    def score(self, cleaned: str, sender: str | None = None) -> float:
        """Score a text that `folding.readable` has already cleaned, without changing the model."""
        program = Program()
        self._add(program, kernels.SCORE, cleaned, sender)
        return program.run(self.parameters, self.is_two_stage).scores.item()

    def learn(self, steps: Iterable[Step]) -> list[Assessment]:
        """Score and learn the steps in order.

        A message that arrives with its label is scored before the label is learned.
        """
        steps = [*steps]
        lessons = {at: step for at, step in enumerate(steps) if isinstance(step, Lesson)}
        cleaned = readable([step.text or "" for step in steps])
        return self.take(cleaned, [step.sender for step in steps], lessons).as_rows()

    def take(
        self, cleaned: list[str], senders: Sequence[str | None], lessons: Mapping[int, Lesson]
    ) -> Assessments:
        """Score a batch of texts in order, and learn from those that have a label.

        `cleaned` holds the texts after `folding.readable`. `lessons` maps the index of each
        labelled text to its lesson.
        """
        if not lessons:
            return self._score(cleaned, senders)
        program, before = Program(), []
        for at, (text, sender) in enumerate(zip(cleaned, senders, strict=True)):
            operation: int | None = len(program.texts)
            count, ready = self.lessons, self.ready
            if lesson := lessons.get(at):
                learned = self._plan(program, lesson, text)
                operation = learned if lesson.late else operation
            else:
                self._add(program, kernels.SCORE, text, sender)
            before.append((count, ready, operation))
        run = self._run(program)
        found, (counts, are_ready, operations) = run.scores.tolist(), zip(*before, strict=True)
        scores = [0.0 if index is None else found[index] for index in operations]
        return Assessments(scores, [*counts], [*are_ready], operations, run)

    def recall(self, lessons: Iterable[Remembered]) -> Run:
        """Score lessons from the replay memory, each as if the model had not learned it."""
        program = Program()
        for old in lessons:
            program.add(kernels.RECALL, old.cleaned, old.label, self._weight(old.learned_at))
        return self._run(program)

    def withdraw(self, keys: Iterable[int]) -> None:
        program, keys = Program(), [*keys]
        for key in keys:
            if known := self.memory.get(key):
                self._plan_removal(program, known)
        self._plan_erasing(program, {key for key in keys if key < PARTY_KEYS})
        self._run(program)

    def rebuilt(self, settings: ModelSettings) -> "Model":
        """Return a new model that is trained only on the lessons in this model's replay memory."""
        model = Model(settings)
        remembered = sorted(self.memory, key=lambda lesson: lesson.place)
        for start in range(0, len(remembered), 1000):
            model.learn(
                Lesson(
                    old.text,
                    "",
                    old.sender,
                    "spam" if old.label else "ham",
                    key=old.key,
                    late=not old.is_fair,
                    parties=old.parties,
                )
                for old in remembered[start : start + 1000]
            )
        model._senders_kept_from = sum(old.place < self._senders_kept_from for old in remembered)
        return model

    def warm_up(self) -> None:
        """Load or compile the model's numba code in advance, so the first message is not slow."""
        self.assess([""])

    def checksum(self) -> str:
        """Return a hash of the model, which is equal on workers that have applied the same log."""
        digest = hashlib.sha256(self.parameters.table.data)
        digest.update(msgpack.encode((self.parameters.totals.tolist(), self.memory.copy_rings())))
        digest.update(msgpack.encode(self.senders.stored_weights()))
        return digest.hexdigest()[:16]

    def to_state(self) -> ModelState:
        return ModelState(
            self.settings,
            self.lessons,
            self._replays,
            (self.ham_lessons, self.spam_lessons),
            self.parameters.totals.tolist(),
            self.parameters.table.astype("<f4").data.cast("B"),
            self.memory.copy_rings(),
            self.senders.stored_weights(),
            self._senders_kept_from,
        )

    @classmethod
    def from_state(cls, state: ModelState) -> Self:
        model = cls(state.settings)
        model.lessons, model._replays, model._taught = state.lessons, state.replays, [*state.taught]
        kept_from = state.senders_kept_from
        model._senders_kept_from = state.lessons if kept_from is None else kept_from
        model.parameters.totals[:] = state.totals
        model.parameters.table[:] = np.frombuffer(state.table, "<f4").reshape(ROWS, COLUMNS)
        model.memory = Memory(state.settings.replay_memory, state.memory)
        for lesson in model.memory:
            model.senders.count(lesson.sender, lesson.label, 1)
        if state.sender_weights:
            model.senders.restore_weights(state.sender_weights)
        return model

    def _add(
        self,
        program: Program,
        operation: int,
        text: str,
        sender: str | None,
        label: int = 0,
        weight: float = 1,
    ) -> None:
        if sender:
            program.senders[len(program.texts)] = self.senders.known(sender)
        program.add(operation, text, label, weight)

    def _score(self, cleaned: list[str], senders: Sequence[str | None]) -> Assessments:
        program, size = Program.scoring(cleaned), len(cleaned)
        known = self.senders.known_of_each(senders) if any(senders) else None
        rows = self._judged.rows_for(cleaned) if size > 1 else None
        program.weights = rows or program.weights
        judged = self._judged.values if rows else None
        run = program.run(self.parameters, self.is_two_stage, judged=judged, senders=known)
        state = [self.lessons] * size, [self.ready] * size
        return Assessments(run.scores.tolist(), *state, range(size), run)

    def _run(self, program: Program) -> Run:
        self._judged.clear()
        return program.run(self.parameters, self.is_two_stage)

    def _plan(self, program: Program, lesson: Lesson, whole: str) -> int | None:
        """Update the replay memory for a lesson, and queue the lesson's operations in `program`.

        `program` is the batch of operations that the compiled kernel will run. Return the index of
        the operation that learns the lesson, or None if nothing is learned.
        """
        text = (lesson.text or "")[:MAX_LESSON_LENGTH]
        cleaned = whole if text == (lesson.text or "") else readable([text])[0]
        if isinstance(lesson, Erasure):
            self._plan_erasing(program, {lesson.key})
            return None
        label, known = _CLASSES.get(lesson.label or ""), self.memory.get(lesson.key)
        if known and label is not None and known.text != text:
            # The remembered lesson has the same key but another text, so its message's id must have
            # expired and been reused. Drop that lesson from the replay memory, but do not unlearn
            # it.
            self._drop(known)
            known = None
        if lesson.late and label == (known.label if known else self._unremembered(lesson)):
            return None
        is_assessed_apart = not lesson.late and (known is not None or text != lesson.text)
        if is_assessed_apart:
            self._add(program, kernels.SCORE, whole, lesson.sender)

        if known:
            self._plan_removal(program, known)
        elif (replaced := self._unremembered(lesson)) is not None:
            self._plan_unlearning(program, cleaned, replaced, self._oldest())
        if label is None:
            return None

        is_plain, learned = lesson.late or is_assessed_apart, len(program.texts)
        operation = kernels.LEARN if is_plain else kernels.SCORE_AND_LEARN
        is_fair = bool(lesson.sender) and (not lesson.late or bool(known and known.is_fair))
        self._add(program, operation, cleaned, lesson.sender, label, is_fair)
        place = known.place if known else self.lessons
        parties = lesson.parties + ((party_key(lesson.recipient),) if lesson.recipient else ())
        new = Remembered(
            lesson.key, label, text, cleaned, self.lessons, place, lesson.sender, is_fair, parties
        )
        self.senders.count(new.sender, label, 1)
        if old := self.memory.add(new):
            self.senders.count(old.sender, old.label, -1)
        self._taught[label] += 1
        self.lessons += 1
        if self.lessons % self._fade_interval == 0:
            program.add(kernels.FADE, "", weight=self._fade)
        if self.is_two_stage:
            self._plan_replays(program, self._taught[label])
        return learned

    def _plan_replays(self, program: Program, class_size: int) -> None:
        """Queue operations in `program` that train again on old lessons, ham and spam in turn.

        Alternating the classes keeps the model from being skewed when labels arrive sorted by
        class, or are mostly of one class.
        """
        for _ in range(min(_MAX_REPLAYS, 1 + _EXTRA_REPLAYS_UNTIL // class_size)):
            self._replays += 1
            turn, label = divmod(self._replays, 2)
            if old := self.memory.pick(label, turn * _GOLDEN_RATIO % 1, self.settings.half_life):
                program.add(kernels.REPLAY, old.cleaned, label, self._weight(old.learned_at))

    def _plan_erasing(self, program: Program, parties: set[int]) -> None:
        lessons = self.memory.of_parties(parties) if parties else []
        for old in sorted(lessons, key=lambda lesson: lesson.learned_at):
            self._plan_removal(program, old)

    def _drop(self, old: Remembered) -> None:
        self.memory.remove(old.key)
        self.senders.count(old.sender, old.label, -1)

    def _plan_removal(self, program: Program, old: Remembered) -> None:
        self._drop(old)
        self._plan_unlearning(program, old.cleaned, old.label, old.learned_at)

    def _plan_unlearning(self, program: Program, text: str, label: int, learned_at: int) -> None:
        program.add(kernels.UNLEARN, text, label, self._weight(learned_at))
        self._taught[label] = max(0, self._taught[label] - 1)

    def _unremembered(self, lesson: Lesson) -> int | None:
        """Return the class to unlearn, when `lesson` corrects a label too old to be remembered.

        The result is `HAM`, `SPAM`, or None if there is nothing to unlearn. It is None in two
        cases:

        - `lesson` replaces no earlier label.
        - The replay memory has never evicted a lesson of the earlier label's class. So if that
          label is missing from the memory, the model does not have it.
        """
        label = _CLASSES.get(lesson.replaces or "")
        return label if label is not None and self.memory.has_dropped_any(label) else None

    def _oldest(self) -> int:
        """Estimate when a lesson that was evicted from the replay memory had been learned.

        The result is the latest possible time, counted in lessons learned since the model began.
        """
        return max(0, self.lessons - self.settings.replay_memory)

    def _weight(self, learned_at: int) -> float:
        """Return the fraction of a lesson's feature counts that is left after decay.

        `learned_at` is how many lessons the model had learned before that lesson.
        """
        interval = self._fade_interval
        return self._fade ** (self.lessons // interval - learned_at // interval)


def check_state(state: ModelState) -> None:
    """Raise ValueError if a model state from a snapshot has wrong sizes or invalid values.

    The check is needed because the model's compiled code does not check array bounds.
    """
    settings, rings = state.settings, state.memory
    if len(state.table) != TABLE_BYTES or len(state.totals) != TOTALS:
        raise ValueError("its table has the wrong size")
    if min(settings.half_life, settings.replay_memory) < 1 or any(
        len(ring.slots) != min(ring.written, settings.replay_memory) for ring in rings
    ):
        raise ValueError("its replay memory does not match its settings")
    if any(old and old.label != label for label in (HAM, SPAM) for old in rings[label].slots):
        raise ValueError("its replay memory has an unknown label")
    if state.sender_weights:
        SenderStage().restore_weights(state.sender_weights)

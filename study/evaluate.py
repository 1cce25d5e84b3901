"""Test-then-train on a file, with the model and the verdicts that a worker would have."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from smsfilter.config.settings import Settings
from smsfilter.store.entries import Entry, LateLabel, Verdict
from smsfilter.store.lessons import Lesson, ModelSettings
from smsfilter.store.records import fingerprint
from smsfilter.worker.metrics.figures import figures
from smsfilter.worker.model.model import MAX_LESSON_LENGTH, Model
from smsfilter.worker.policy.verdicts import decide

_BATCH = 1000

Evaluated = tuple[Verdict, LateLabel | None]


class Evaluator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.model = Model(ModelSettings().overridden_by(settings))
        self._in_batch: dict[int, str] = {}

    def test_then_train(self, entries: Iterable[Entry]) -> Iterator[Evaluated]:
        """Score each labelled message, then learn it. A repeated id and text is only a label."""
        for batch in _batches(entry for entry in entries if entry.text and entry.label):
            lessons = [lesson for entry in batch if (lesson := self._lesson(entry))]
            self._in_batch.clear()
            for lesson, assessment in zip(lessons, self.model.learn(lessons), strict=True):
                if not lesson.late:
                    yield (
                        decide(lesson.id, assessment, self._settings, lesson.trusted),
                        lesson.label,
                    )

    def _lesson(self, entry: Entry) -> Lesson | None:
        text, key = entry.text or "", fingerprint(entry.id)
        remembered = self.model.memory.get(key)
        earlier = remembered.text if remembered else self._in_batch.get(key)
        start = self._in_batch[key] = earlier or text[:MAX_LESSON_LENGTH]
        if not (entry.label and text.startswith(start)):
            return None  # The id names another text, and a worker would refuse this one.
        trusted = self._settings.trusts(entry.sender)
        return Lesson(key, entry.id, text, entry.label, trusted=trusted, late=earlier is not None)

    def test(self, entries: Iterable[Entry]) -> Iterator[Evaluated]:
        for batch in _batches(entry for entry in entries if entry.text):
            assessments = self.model.assess([entry.text or "" for entry in batch])
            for entry, assessment in zip(batch, assessments, strict=True):
                trusted = self._settings.trusts(entry.sender)
                yield decide(entry.id, assessment, self._settings, trusted), entry.label


class Tally:
    """Ten bytes a message."""

    def __init__(self) -> None:
        self._scores = array("d")
        self._is_spam, self._blocked = bytearray(), bytearray()
        self._unsure = 0

    def __len__(self) -> int:
        return len(self._scores)

    def add(self, verdict: Verdict, label: LateLabel | None) -> None:
        if label:
            self._scores.append(verdict.score)
            self._is_spam.append(label == "spam")
            self._blocked.append(verdict.verdict == "spam")
            self._unsure += verdict.verdict == "unsure"

    def summary(self) -> dict[str, Any]:
        scores, is_spam = np.array(self._scores), np.array(self._is_spam, dtype=bool)
        by_score = figures(is_spam, scores >= 0.5, scores)
        by_verdict = figures(is_spam, np.array(self._blocked, dtype=bool), scores)
        return {
            "messages": len(self),
            "spam": int(is_spam.sum()),
            "ham": int((~is_spam).sum()),
            "auc": by_score["auc"],
            "at_score_0.5": by_score,
            "spam_verdicts": by_verdict | {"unsure": self._unsure},
        }


def _batches(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    while batch := list(islice(entries, _BATCH)):
        yield batch

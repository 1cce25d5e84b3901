"""Test-then-train on a file, through a worker's own planner, model and verdicts."""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count, islice
from typing import Any

import numpy as np

from smsfilter.config.settings import Settings
from smsfilter.store.entries import Entry, Verdict
from smsfilter.store.lessons import ModelSettings, SharedSettings
from smsfilter.store.message import LateLabel
from smsfilter.store.policy import Policy
from smsfilter.study.local_records import LocalRecords
from smsfilter.worker.ingest.planner import make_plan
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.metrics.figures import figures
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.verdicts import score_and_learn, score_only

_BATCH = 1000

Evaluated = tuple[Verdict, LateLabel | None]  # With the message's first label.


class Evaluator:
    """A worker with no Redis: it starts with an empty model, and is fed a file's entries."""

    def __init__(self, settings: Settings) -> None:
        self._policy = Policy.of(settings)
        self._retention = settings.retention_messages or SharedSettings().retention_messages
        self._model = Model(ModelSettings().overridden_by(settings))
        self.refused = 0  # Entries that would be dead letters.
        self.unlabelled = 0  # Messages that got no label, then or later.

    def test_then_train(
        self, entries: Iterable[Entry], *, ids_may_repeat: bool = True
    ) -> Iterator[Evaluated]:
        """Score each message and learn each label. Yield a message when its first label comes."""
        numbers = count(1)
        with closing(LocalRecords(self._retention)) as kept:
            for batch in _batches(iter(entries)):
                for entry in batch:
                    entry.entry_id = f"0-{next(numbers)}"
                records = kept.read({entry.id for entry in batch})
                graded = {name for name, record in records.items() if record.taught_at}
                plan = make_plan([*batch], records, Lineage())
                self.refused += len(plan.rest.refused)
                self.unlabelled += sum(not step.label for step in plan.steps)
                steps = [step for step in plan.steps if step.label or ids_may_repeat]
                for verdict in score_and_learn(self._model, steps, self._policy):
                    records[verdict.id].keep(verdict)
                if ids_may_repeat:
                    kept.write(records)
                for step in steps:
                    found = step.label in ("spam", "ham") and records[step.id].published(step.id)
                    if found and step.id not in graded:
                        graded.add(step.id)
                        self.unlabelled -= step.late
                        yield found, step.label

    def test(self, entries: Iterable[Entry]) -> Iterator[Evaluated]:
        """Score each message, and learn nothing."""
        for batch in _batches(entry for entry in entries if entry.text):
            verdicts = score_only(self._model, batch, self._policy)
            yield from zip(verdicts, (entry.label for entry in batch), strict=True)


class Tally:
    """The scores, verdicts and labels that the figures need, in ten bytes a message."""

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

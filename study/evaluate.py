"""Evaluate the filter on a file of messages, by scoring each message before learning its label.

The evaluation runs the same code as a worker, but needs no Redis.
"""

import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count, islice
from typing import Any

import numpy as np

from smsfilter.config.settings import Settings
from smsfilter.store.figures.metrics import Metrics
from smsfilter.store.learning.lessons import ModelSettings, SharedSettings, Step, Unlabelled
from smsfilter.store.messages.entries import Entry, Verdict
from smsfilter.store.messages.message import LateLabel, field_values
from smsfilter.store.policy.rules import trusted_rules
from smsfilter.store.policy.stored import Configured, StoredPolicy
from smsfilter.study.local_records import LocalRecords
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.campaigns.templates import Templates
from smsfilter.worker.ingest.planner import make_plan
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.metrics.figures import figures
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.screening import read_steps, screen
from smsfilter.worker.policy.steps import Steps
from smsfilter.worker.policy.trial import status

_BATCH = 1000

# An `Evaluated` pairs a message's verdict with the first label that the message got.
Evaluated = tuple[Verdict, LateLabel | None]


class Evaluator:
    """Simulates a worker without Redis, starting from an empty model, on a file's entries."""

    def __init__(self, settings: Settings) -> None:
        self._rulebook, self._campaigns = Rulebook(), Campaigns()
        self._templates = Templates()
        self._rulebook.set_policy(StoredPolicy(Configured.of(settings)))
        self._rulebook.replace_rules(trusted_rules(settings.trusted_senders).values())
        self._retention = settings.retention_messages or SharedSettings().retention_messages
        self._filter = Filter(Model(ModelSettings().overridden_by(settings)))
        # `refused` counts the invalid entries, which a real worker would turn into dead letters.
        self.refused = 0
        # `unlabelled` counts the messages that got no label, either on arrival or later.
        self.unlabelled = 0

    def test_then_train(
        self, entries: Iterable[Entry], *, ids_may_repeat: bool = True
    ) -> Iterator[Evaluated]:
        """Score each message in `entries`, and learn each label, in order.

        Yield a message's verdict and label when the first label for that message is read.
        """
        numbers, now_ms = count(1), int(1000 * time.time())
        with closing(LocalRecords(self._retention)) as kept:
            for batch in _batches(iter(entries)):
                for entry in batch:
                    entry.entry_id = f"{now_ms}-{next(numbers)}"
                records = kept.read({entry.id for entry in batch})
                graded = {name for name, record in records.items() if record.taught_at}
                plan = make_plan([*batch], records, Lineage())
                self.refused += len(plan.rest.refused)
                self.unlabelled += sum(not step.label for step in plan.steps)
                for verdict in self._take(plan.steps):
                    records[verdict.id].keep(verdict)
                if ids_may_repeat:
                    kept.write(records)
                for step in plan.steps:
                    is_graded = step.label in ("spam", "ham") and not step.reporter
                    found = is_graded and records[step.id].published(step.id)
                    if found and step.id not in graded:
                        graded.add(step.id)
                        self.unlabelled -= step.late
                        yield found, step.label

    def test(self, entries: Iterable[Entry]) -> Iterator[Evaluated]:
        """Yield each message's verdict and label, without learning any of the labels."""
        for batch in _batches(entry for entry in entries if entry.text and not entry.reporter):
            steps = [Unlabelled(*field_values(entry)) for entry in batch]
            for number, step in enumerate(steps):
                # Each message gets its position in the batch as a temporary id, because a test file
                # may use one id for different messages.
                step.id, step.label = str(number), None
            for verdict, entry in zip(self._take(steps), batch, strict=True):
                verdict.id = entry.id
                yield verdict, entry.label

    def notices(self) -> list[str]:
        state: Any = status(self._filter, self._rulebook.terms)
        return Metrics(**state).notices()

    def _take(self, taken: Sequence[Step]) -> list[Verdict]:
        steps, campaigns = Steps.of(taken), self._campaigns
        read_steps(steps, self._rulebook, self._templates)
        rows = steps.rows_of_messages(counted_only=True)
        campaigns.assign(steps, rows, campaigns.group([steps.templates[row] for row in rows]))
        policy = screen(steps, self._rulebook, campaigns, self._filter.standings, 0)
        return self._filter.take(steps, policy).judged.verdicts()


class Outcomes:
    """Collects messages' scores, verdicts and labels, to compute precision, recall and AUC.

    The values are packed into arrays, so that a message takes only ten bytes.
    """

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

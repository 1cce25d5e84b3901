"""Take a batch of input entries through to their verdicts and lessons."""

from collections import Counter
from typing import Any

import structlog
from msgspec import structs

from smsfilter.config.settings import Settings
from smsfilter.store.connection import Store
from smsfilter.store.entries import Entry, Verdict, entry_order
from smsfilter.store.lessons import Lessons
from smsfilter.store.log import encode_content
from smsfilter.worker.follower import Follower
from smsfilter.worker.inbox import LOST, Batch
from smsfilter.worker.plan import Era, Plan
from smsfilter.worker.verdicts import decide

log = structlog.get_logger()


class TakenOverError(Exception):
    """This worker was silent for so long that another has its entries now."""


def retention(settings: Settings) -> dict[str, Any]:
    """The arguments of `lib/retention.lua`."""
    return {
        "retention_messages": settings.retention_messages,
        "retention_ms": round(settings.retention_s * 1000),
        "early_label_wait_ms": round(settings.early_label_wait_s * 1000),
        "max_early_labels": settings.max_early_labels,
        "max_dead_letters": settings.max_dead_letters,
    }


class Intake:
    def __init__(self, store: Store, consumer: str, follower: Follower) -> None:
        self._store = store
        self._settings = store.settings
        self._consumer = consumer
        self._follower = follower
        self._era = Era()

    def process(self, batch: Batch) -> None:
        """Labels go first, so that unlabelled messages are scored with the batch's lessons."""
        labels, rest = _split(batch.entries)
        if labels or batch.refused:
            self._commit(labels, [None] * len(labels), batch.refused)
        self._follower.catch_up()
        if rest and self._commit(rest, self._score(rest), []):
            self._follower.catch_up()

    def _score(self, entries: list[Entry]) -> list[Verdict | None]:
        texts = [entry.text for entry in entries if entry.text and not entry.label]
        assessments = iter(self._follower.replica.model.assess(texts))
        settings = self._settings
        return [
            None
            if entry.label
            else decide(entry.id, next(assessments), settings, settings.trusts(entry.sender))
            for entry in entries
        ]

    def _commit(
        self, entries: list[Entry], verdicts: list[Verdict | None], refused: list[tuple[str, str]]
    ) -> bool:
        """Plan as if every id were new, which is usual; if not, plan again. Return if it taught."""
        ids = [entry.id for entry in entries]
        entry_ids = [entry.entry_id for entry in entries]
        if refused:
            entry_ids = sorted(entry_ids + [entry_id for entry_id, _ in refused], key=entry_order)
        stored: list[bytes | None] = []
        while True:
            plan = Plan(self._settings, self._era, dict(zip(ids, stored, strict=False)))
            for entry, verdict in zip(entries, verdicts, strict=True):
                plan.add(entry, verdict)
            writes = plan.writes()
            writes.refused += refused
            thresholds = self._settings.spam_threshold, self._settings.unsure_threshold
            reply = self._store.run(
                "commit",
                encode_content(Lessons(*thresholds, plan.lessons)),
                cursor=self._follower.cursor,
                consumer=self._consumer,
                entries=entry_ids,
                generation=self._era.generation,
                ids=ids,
                assumed=[record.decode() if record else False for record in stored],
                lessons=len(plan.lessons),
                lost=sum(reason == LOST for _, reason in refused),
                **structs.asdict(writes),
                **retention(self._settings),
            )
            if reply == b"taken over":
                raise TakenOverError
            if reply == b"done":
                _log_dead_letters(writes.refused)
                return bool(plan.lessons)
            generation, reset_at, stored = reply
            self._era = Era(generation, reset_at)


def _split(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """A label for an unlabelled message of the same batch stays behind it."""
    labels, rest, unscored = [], [], set()
    for entry in entries:
        if entry.label and entry.id not in unscored:
            labels.append(entry)
        else:
            rest.append(entry)
            unscored.add(entry.id)
    return labels, rest


def _log_dead_letters(refused: list[tuple[str, str]]) -> None:
    for reason, count in Counter(reason.partition(":")[0] for _, reason in refused).items():
        log.warning("dead letters", reason=reason, entries=count)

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
from smsfilter.worker.plan import Plan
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

    def process(self, batch: Batch) -> None:
        """Labels go first, so that unlabelled messages are scored with the batch's lessons."""
        entries, refused = batch
        while True:
            labels, messages, entries = _next_round(entries)
            if labels or refused:
                self._commit(labels, [None] * len(labels), refused)
            self._follower.catch_up()
            if messages and self._commit(messages, self._score(messages), []):
                self._follower.catch_up()  # A label was waiting for one of them.
            if not entries:
                return
            refused = []

    def _score(self, messages: list[Entry]) -> list[Verdict | None]:
        assessments = self._follower.replica.model.assess([entry.text or "" for entry in messages])
        settings = self._settings
        return [
            decide(entry.id, assessment, settings, settings.trusts(entry.sender))
            for entry, assessment in zip(messages, assessments, strict=True)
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
            lineage = self._follower.replica.lineage
            plan = Plan(self._settings, lineage, dict(zip(ids, stored, strict=False)))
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
                generation=lineage.since,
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
            stored = reply
            self._follower.catch_up()


def _next_round(entries: list[Entry]) -> tuple[list[Entry], list[Entry], list[Entry]]:
    """Return the labels to learn now, the unlabelled messages to score then, and what is left.

    A label for an unlabelled message of the same batch has to wait for that message's verdict,
    and the messages after the label have to wait for its lesson.
    """
    labels: list[Entry] = []
    messages: list[Entry] = []
    left: list[Entry] = []
    unscored = set()
    for entry in entries:
        if entry.label and entry.id not in unscored:
            labels.append(entry)
        else:
            (left if left or entry.label else messages).append(entry)
            unscored.add(entry.id)
    return labels, messages, left


def _log_dead_letters(refused: list[tuple[str, str]]) -> None:
    for reason, count in Counter(reason.partition(":")[0] for _, reason in refused).items():
        log.warning("dead letters", reason=reason, entries=count)

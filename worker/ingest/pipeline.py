"""Take a batch of input entries through to their verdicts and lessons."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import NamedTuple

import structlog
from msgspec import structs

from smsfilter.store.connection import Store
from smsfilter.store.entries import Entry, Verdict
from smsfilter.store.lessons import Lessons
from smsfilter.store.log import encode_content
from smsfilter.store.retention import retention
from smsfilter.store.scripts import Call, script_call
from smsfilter.worker.ingest.inbox import LOST, Batch
from smsfilter.worker.ingest.planner import Plan
from smsfilter.worker.learning.log_reader import LogReader
from smsfilter.worker.policy.verdicts import decide

log = structlog.get_logger()


_PART = 256  # Entries in one script: enough to spread its fsync, and far below Lua's 8,000 values.


class _Draft(NamedTuple):
    part: Batch
    verdicts: Sequence[Verdict | None]
    call: Call
    refused: list[tuple[str, str]]
    teaches: bool


class TakenOverError(Exception):
    """This worker was silent for so long that another has its entries now."""


class Pipeline:
    def __init__(self, store: Store, consumer: str, follower: LogReader) -> None:
        self._store = store
        self._settings = store.settings
        self._consumer = consumer
        self._follower = follower

    def process(self, batch: Batch) -> None:
        """Labels go first, so that unlabelled messages are scored with the batch's lessons."""
        entries, refused = batch
        while True:
            labels, messages, entries = _next_round(entries)
            self._commit(labels, refused)
            self._follower.catch_up()
            if self._commit(messages, []):
                self._follower.catch_up()  # A label was waiting for one of them.
            if not entries:
                return
            refused = []

    def _commit(self, entries: list[Entry], refused: list[tuple[str, str]]) -> bool:
        """In parts, each drafted while Redis writes the one before. Return if any was a lesson."""
        parts = [Batch(entries[at : at + _PART], []) for at in range(0, len(entries), _PART)]
        parts += [Batch([], refused[at : at + _PART]) for at in range(0, len(refused), _PART)]
        # Each is first called as the `meanwhile` of the one before, and then gives what it kept.
        drafts = [cache(partial(self._first_draft, part)) for part in parts]
        has_taught = False
        for this, following in zip_longest(drafts, drafts[1:]):
            draft = this()
            # A list of the records as they are says that the draft assumed others.
            while isinstance(reply := self._store.send(draft.call, following), list):
                self._follower.catch_up()
                draft = self._draft(draft.part, draft.verdicts, reply)
            if reply == b"taken over":
                raise TakenOverError
            _log_dead_letters(draft.refused)
            has_taught |= draft.teaches
        return has_taught

    def _first_draft(self, part: Batch) -> _Draft:
        """As if every id were new, which is usual."""
        entries, settings = part.entries, self._settings
        if not entries or entries[0].label:
            return self._draft(part, [None] * len(entries), [])
        assessments = self._follower.replica.model.assess([entry.text or "" for entry in entries])
        verdicts = [
            decide(entry.id, assessment, settings, settings.trusts(entry.sender))
            for entry, assessment in zip(entries, assessments, strict=True)
        ]
        return self._draft(part, verdicts, [])

    def _draft(
        self, part: Batch, verdicts: Sequence[Verdict | None], stored: list[bytes | None]
    ) -> _Draft:
        ids, lineage = [entry.id for entry in part.entries], self._follower.replica.lineage
        plan = Plan(self._settings, lineage, dict(zip(ids, stored, strict=False)))
        for entry, verdict in zip(part.entries, verdicts, strict=True):
            plan.add(entry, verdict)
        writes = plan.writes()
        writes.refused += part.refused
        thresholds = self._settings.spam_threshold, self._settings.unsure_threshold
        call = script_call(
            "commit",
            encode_content(Lessons(*thresholds, plan.lessons)),
            cursor=self._follower.cursor,
            consumer=self._consumer,
            entries=[entry.entry_id for entry in part.entries] or [bad[0] for bad in part.refused],
            generation=lineage.since,
            ids=ids,
            assumed=[record.decode() if record else False for record in stored],
            lessons=len(plan.lessons),
            lost=sum(reason == LOST for _, reason in part.refused),
            **structs.asdict(writes),
            **retention(self._settings),
        )
        return _Draft(part, verdicts, call, writes.refused, bool(plan.lessons))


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

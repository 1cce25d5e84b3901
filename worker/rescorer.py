"""Score again what review may ask about, once the model has learned more."""

import time
from typing import Any

from msgspec import json

from smsfilter.store.campaigns import doubtful_campaigns
from smsfilter.store.connection import Store
from smsfilter.store.lessons import Unlabelled
from smsfilter.store.questions import CAMPAIGNS_TO_RANK, write_fresh_scores
from smsfilter.store.records import read_records
from smsfilter.worker.model.model import MAX_LESSON_LENGTH, Model

_SHARE_OF_TIME = {True: 0.2, False: 0.005}  # By whether the worker has time to spare.
_PAUSE_ONCE_READY_S = 2


class Rescorer:
    """Without it, review would go by the scores of a model that has since been told the answers."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lessons = 0
        self._done_at, self._took_s = time.monotonic(), 0.02

    def rescore_if_due(self, model: Model, *, is_idle: bool) -> None:
        pause_s = max(self._took_s / _SHARE_OF_TIME[is_idle], _PAUSE_ONCE_READY_S * model.ready)
        if time.monotonic() - self._done_at >= pause_s:
            self.rescore(model)

    def rescore(self, model: Model) -> None:
        if model.lessons == self._lessons:
            return
        store, started_at = self._store, time.monotonic()
        listed: Any = store.redis.lrange(store.keys.unsure, 0, -1)
        examples = (one.example_id for one in doubtful_campaigns(store, CAMPAIGNS_TO_RANK))
        ids = [*(name.decode() for name in listed), *filter(None, examples)]
        steps = [
            Unlabelled(record.text[:MAX_LESSON_LENGTH], name)
            for name, record in zip(ids, read_records(store, ids), strict=True)
            if record and record.text and not record.label
        ]
        scores = {
            step.id: round(found.score, 5)
            for step, found in zip(steps, model.learn(steps), strict=True)
        }
        write_fresh_scores(store, scores=json.encode(scores))
        self._lessons, self._done_at = model.lessons, time.monotonic()
        self._took_s = self._done_at - started_at

"""Rescore the messages that are candidates for review, once the model has learned more."""

from collections.abc import Iterator

from msgspec import json

from smsfilter.store.learning.lessons import Unlabelled
from smsfilter.store.learning.questions import VARIANTS_TO_RANK, read_doubtful, write_fresh_scores
from smsfilter.store.messages.records import read_records
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import doubtful_variants
from smsfilter.worker.chores import Chore
from smsfilter.worker.model.model import MAX_LESSON_LENGTH, Model

# `_SHARE_OF_TIME[is_behind]` is the share of a worker's time that rescoring may take, where
# `is_behind` is True if the worker has a backlog.
_SHARE_OF_TIME = {False: 0.2, True: 0.005}
_PAUSE_ONCE_READY_S, _USUAL_JOB_S = 2, 0.02
# Candidates for review are rescored `_PAGE` at a time, and the worker handles new messages between
# pages. So a new message waits for one page at most.
_PAGE = 40


class Rescorer:
    """Refreshes the scores of review candidates after the model has learned new lessons.

    Otherwise review would choose its questions by scores from before the latest labels.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lessons = 0
        self._chore = Chore()

    def rescore_if_due(self, model: Model, *, at_once: bool, is_behind: bool) -> None:
        """Start rescoring the candidates for review if that is due, and continue any rescoring.

        Each call rescores one page of messages, or all the remaining pages if `at_once` is set.
        """
        chore = self._chore
        if not chore.has_job and model.lessons != self._lessons:
            pause_s = (chore.last_job_s or _USUAL_JOB_S) / _SHARE_OF_TIME[is_behind]
            if chore.rested_s >= max(pause_s, _PAUSE_ONCE_READY_S * model.ready):
                chore.start(self._pages(model))
        if at_once:
            chore.finish()
        else:
            chore.take_turn()

    def rescore(self, model: Model) -> None:
        if self._chore.has_job or model.lessons != self._lessons:
            self._chore.start(self._pages(model))
            self._chore.finish()

    def _pages(self, model: Model) -> Iterator[None]:
        store, self._lessons, scores = self._store, model.lessons, dict[str, float]()
        ids = read_doubtful(store)
        yield
        ids += [v.example_id for v in doubtful_variants(store, VARIANTS_TO_RANK) if v.example_id]
        for start in range(0, len(ids), _PAGE):
            yield
            page = ids[start : start + _PAGE]
            steps = [
                Unlabelled(record.text[:MAX_LESSON_LENGTH], name)
                for name, record in zip(page, read_records(store, page), strict=True)
                if record and record.text and not record.label
            ]
            assessed = zip(steps, model.learn(steps), strict=True)
            scores |= {step.id: round(assessment.score, 5) for step, assessment in assessed}
        write_fresh_scores(store, scores=json.encode(scores))

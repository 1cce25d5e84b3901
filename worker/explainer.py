"""Answer the dashboard's "try a text"."""

import time

import msgspec

from smsfilter.store import probes
from smsfilter.store.connection import Store
from smsfilter.store.entries import Entry
from smsfilter.store.policy import Policy
from smsfilter.worker.model.explanation import explain
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.verdicts import score_only

_EVERY_S = 0.1  # At most one this often, so that probes never crowd messages out.


class Explainer:
    """Scores and explains the texts that people try, which reach a worker as probes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._due_at = 0.0

    def answer_one(self, model: Model) -> None:
        if time.monotonic() < self._due_at:
            return
        if waiting := probes.take(self._store):
            probe, text = waiting
            [verdict] = score_only(model, [Entry(text)], Policy.of(self._store.settings))
            explanation = explain(model, text)
            document = {"pieces": explanation.pieces, **explanation.summary()}
            document |= {
                "verdict": verdict.verdict,
                "score": verdict.score,
                "reason": verdict.reason,
            }
            probes.answer(self._store, probe, msgspec.json.encode(document).decode())
        self._due_at = time.monotonic() + _EVERY_S

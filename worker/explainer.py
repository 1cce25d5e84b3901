"""Answer the dashboard's "try a text"."""

import time

import msgspec

from smsfilter.store import probes
from smsfilter.store.connection import Store
from smsfilter.worker.model.explanation import explain
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.verdicts import decide

_EVERY_S = 0.1  # At most one this often, so that probes never crowd messages out.


class Explainer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._due_at = 0.0

    def answer_one(self, model: Model) -> None:
        if time.monotonic() < self._due_at:
            return
        if waiting := probes.take(self._store):
            probe, text = waiting
            verdict = decide("", model.assess([text])[0], self._store.settings)
            explanation = explain(model, text)
            document = {"pieces": explanation.pieces, **explanation.summary()}
            document |= {
                "verdict": verdict.verdict,
                "score": verdict.score,
                "reason": verdict.reason,
            }
            probes.answer(self._store, probe, msgspec.json.encode(document))
        self._due_at = time.monotonic() + _EVERY_S

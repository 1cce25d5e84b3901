"""Answer the dashboard's "try a text"."""

import time

import msgspec

from smsfilter.store import probes
from smsfilter.store.connection import Store
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.trial import try_message

_EVERY_S = 0.1  # At most one this often, so that probes never crowd messages out.


class Explainer:
    """Scores and explains the texts that people try, which reach a worker as probes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._due_at = 0.0

    def answer_one(self, spam_filter: Filter, policies: PolicyReader) -> None:
        if time.monotonic() < self._due_at:
            return
        if waiting := probes.take(self._store):
            probe, message = waiting
            policies.refresh(spam_filter)
            document, explanation = try_message(
                message, spam_filter, policies.rulebook, policies.campaigns, policies.now_ms
            )
            document |= {"pieces": explanation.pieces, **explanation.summary()}
            probes.answer(self._store, probe, msgspec.json.encode(document).decode())
        self._due_at = time.monotonic() + _EVERY_S

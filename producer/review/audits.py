"""Draw audits: messages that are picked at random, to measure the quality of all the traffic.

Few messages are blocked, so a plain draw would take hundreds of answers to give a precision.
Blocked and delivered messages are therefore drawn separately, and the figures weight them.
"""

import random
from collections import deque
from collections.abc import Container, Iterator
from zlib import crc32

from smsfilter.producer.review.candidates import Candidate, readable
from smsfilter.store.figures.counts import read_blocked_share
from smsfilter.store.figures.metrics import Metrics, read_metrics
from smsfilter.store.messages.entries import WARM_UP
from smsfilter.store.messages.records import Record, newest_ids
from smsfilter.store.server.connection import Store

# Review is not done until this many audits, enough to estimate precision, are answered.
FIRST_AUDITS = 50
# Audits are needed only after this many lessons. Before that, the model changes so fast that they
# would soon be out of date.
_LESSONS_BEFORE = 100
_RECENT, _PAGE = 10_000, 200  # Audits are drawn from so many of the newest messages.
_MOST_PASSED = 1000
# Two audits in three are of blocked messages until this many blocked messages are audited. After
# that, the draw aims for one in two.
_BLOCKED_FOR_A_PRECISION = 60


def audits_left(metrics: Metrics) -> int:
    """Return how many more audits the first figures need: 0 if most messages get labels."""
    lessons = metrics.spam_lessons + metrics.ham_lessons
    is_needed = metrics.ready and metrics.coverage_is_low and lessons >= _LESSONS_BEFORE
    return max(0, FIRST_AUDITS - metrics.audit_window) if is_needed else 0


def draw_audits(
    store: Store, metrics: Metrics, rng: random.Random, skip: Container[str]
) -> Iterator[Candidate]:
    """Yield messages to audit, from any campaign. Leaving some out would bias the figures."""
    urns, passed = _Urns(store, rng, skip), list[str]()
    blocked, delivered = metrics.audit_tp + metrics.audit_fp, metrics.audit_fn + metrics.audit_tn
    while len(passed) < _MOST_PASSED:
        wants_blocked = blocked <= max(delivered, min(2 * delivered, _BLOCKED_FOR_A_PRECISION))
        if not (drawn := urns.draw(wants_blocked) or urns.draw(not wants_blocked)):
            return
        name, record = drawn
        blocked += record.counts_as_blocked
        delivered += not record.counts_as_blocked
        if record.label:
            passed.append(name)
        else:
            yield Candidate(name, record, audit=True, drawn_before=tuple(passed))
            passed.clear()


def is_off_budget(store: Store, message_id: str, record: Record) -> bool:
    """Return whether the budget for blocked ham must leave out this audit of a ham.

    The budget needs a plain sample of ham. Blocked messages are drawn more often than their share,
    so it gets only as many of them as a plain draw would have given. The id decides which.
    """
    if not record.counts_as_blocked:
        return False
    metrics, share = read_metrics(store), read_blocked_share(store) or 1
    blocked, delivered = metrics.audit_tp + metrics.audit_fp, metrics.audit_fn + metrics.audit_tn
    chance = crc32(message_id.encode()) / 2**32
    return chance * (1 - share) * (blocked + 2) > share * (delivered + 1)


class _Urns:
    """The newest messages in random order, in two pools: blocked and delivered.

    Their records are read only as they are needed.
    """

    def __init__(self, store: Store, rng: random.Random, skip: Container[str]) -> None:
        self._store, self._skip, self._unread = store, skip, newest_ids(store, count=_RECENT)
        self._by_is_blocked = deque[tuple[str, Record]](), deque[tuple[str, Record]]()
        rng.shuffle(self._unread)

    def draw(self, is_blocked: bool) -> tuple[str, Record] | None:
        """Take an unaudited message from the blocked or the delivered pool, or None if empty."""
        urn = self._by_is_blocked[is_blocked]
        while self._unread and not urn:
            page, self._unread = self._unread[:_PAGE], self._unread[_PAGE:]
            for name, record in readable(self._store, page, self._skip):
                # Messages from the warm-up are never graded.
                if not record.audit and record.reason != WARM_UP:
                    self._by_is_blocked[record.counts_as_blocked].append((name, record))
        return urn.popleft() if urn else None

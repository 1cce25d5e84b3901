"""Draw audits: messages that are picked at random, to measure the quality of all the traffic.

Precision is measured on blocked messages, which are rare, so a person would have to label hundreds
of uniformly drawn messages to estimate it. Blocked and delivered messages are therefore sampled
separately, and the quality figures weight each sample by its share of the traffic.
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

# Review is not done until `FIRST_AUDITS` audits (randomly drawn messages) have been labelled. That
# is enough for a first estimate of precision.
FIRST_AUDITS = 50
# Audits are required only once the model has `_LESSONS_BEFORE` lessons. Before that, the model
# changes so fast that the audits' results would soon be out of date.
_LESSONS_BEFORE = 100
# Audits are drawn from the newest `_RECENT` messages, whose records are read `_PAGE` at a time.
_RECENT, _PAGE = 10_000, 200
_MOST_PASSED = 1000
# Two audits in three are drawn from blocked messages, until `_BLOCKED_FOR_A_PRECISION` blocked
# messages have been audited. After that, the aim is equal numbers of blocked and delivered ones.
_BLOCKED_FOR_A_PRECISION = 60


def audits_left(metrics: Metrics) -> int:
    """Return how many more audits are needed for a first estimate of the filter's quality.

    Return 0 if most messages get labels anyway, or if the model has too few lessons so far.
    """
    lessons = metrics.spam_lessons + metrics.ham_lessons
    is_needed = metrics.ready and metrics.coverage_is_low and lessons >= _LESSONS_BEFORE
    return max(0, FIRST_AUDITS - metrics.audit_window) if is_needed else 0


def draw_audits(
    store: Store, metrics: Metrics, rng: random.Random, skip: Container[str]
) -> Iterator[Candidate]:
    """Yield randomly drawn messages for a person to label as audits.

    No campaign is excluded from the draw, because that would bias the quality figures.
    """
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
    """Return whether to ignore an audited message when measuring the share of ham blocked.

    The budget limits the share of ham that is blocked. Audits draw blocked messages more often than
    delivered ones, so counting every audit would overstate that share. Some blocked messages are
    therefore left out, until only as many remain as a uniform sample would contain. A hash of each
    message's id decides which are left out.
    """
    if not record.counts_as_blocked:
        return False
    metrics, share = read_metrics(store), read_blocked_share(store) or 1
    blocked, delivered = metrics.audit_tp + metrics.audit_fp, metrics.audit_fn + metrics.audit_tn
    chance = crc32(message_id.encode()) / 2**32
    return chance * (1 - share) * (blocked + 2) > share * (delivered + 1)


class _Urns:
    """Holds the newest messages in random order, in two queues: blocked and delivered.

    Audits are drawn from these queues. The messages' records are read only as they are needed.
    """

    def __init__(self, store: Store, rng: random.Random, skip: Container[str]) -> None:
        self._store, self._skip, self._unread = store, skip, newest_ids(store, count=_RECENT)
        self._by_is_blocked = deque[tuple[str, Record]](), deque[tuple[str, Record]]()
        rng.shuffle(self._unread)

    def draw(self, is_blocked: bool) -> tuple[str, Record] | None:
        """Remove and return a random message that has not been audited, or None if none is left.

        The message is a blocked one if `is_blocked` is True, and otherwise a delivered one.
        """
        urn = self._by_is_blocked[is_blocked]
        while self._unread and not urn:
            page, self._unread = self._unread[:_PAGE], self._unread[_PAGE:]
            for name, record in readable(self._store, page, self._skip):
                # Skip messages that are audited already. Also skip those from the model's warm-up,
                # because they never count in the quality figures.
                if not record.audit and record.reason != WARM_UP:
                    self._by_is_blocked[record.counts_as_blocked].append((name, record))
        return urn.popleft() if urn else None

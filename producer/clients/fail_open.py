"""Keep track of the messages that callers were told to deliver because no verdict came."""

import time
from collections import deque
from collections.abc import Collection, Sequence
from threading import Lock

import structlog

from smsfilter.producer.clients.answers import FAULTS, Answer
from smsfilter.store.messages.delivered import note_delivered
from smsfilter.store.server.connection import Store

_MAX_UNWRITTEN, _AT_ONCE = 100_000, 1000
# The filter counts as recovered once no message has been delivered without a verdict for
# `_OVER_AFTER_S` seconds.
_OVER_AFTER_S = 1


class FailOpenLog:
    """Tracks the messages that were delivered without a verdict because the filter failed.

    It logs when such a failure starts and ends. It also writes the messages' ids to Redis, so that
    their records show them as delivered. A message that reached the queue is still scored later,
    and a late `spam` verdict would otherwise suggest that the message was blocked.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._writing = store, Lock()
        self._unwritten: deque[str] = deque(maxlen=_MAX_UNWRITTEN)
        self._causes: set[str | None] = set()
        self._passed, self._last_at = 0, 0.0

    @property
    def has_unwritten(self) -> bool:
        return bool(self._unwritten)

    def note(self, answers: Sequence[Answer], queued: Collection[str]) -> None:
        """Record which of these answers have no verdict because the filter failed.

        Each new cause of failure is logged. `queued` has the ids of the messages that may have
        reached Redis. Only those messages can have a record, so only their ids are kept for
        `write`, which marks them in Redis as delivered.
        """
        passed = [answer for answer in answers if answer.degraded and answer.reason in FAULTS]
        if not passed:
            return
        self._unwritten.extend([answer.id for answer in passed if answer.id in queued])
        self._passed, self._last_at = self._passed + len(passed), time.monotonic()
        for cause in {answer.reason for answer in passed} - self._causes:
            self._causes.add(cause)
            if structlog.is_configured():
                structlog.get_logger().warning(
                    "failing open: messages pass unfiltered", cause=cause
                )

    def note_verdicts(self) -> None:
        """Log that the filter works again, if an earlier failure is over.

        A failure is over once no message has gone without a verdict for `_OVER_AFTER_S` seconds.
        """
        if self._passed and time.monotonic() - self._last_at > _OVER_AFTER_S:
            passed, self._passed, self._causes = self._passed, 0, set()
            if structlog.is_configured():
                structlog.get_logger().info("filtering again", passed_unfiltered=passed)

    def write(self) -> None:
        """Write to Redis the ids of the queued messages that were delivered without a verdict.

        If the write fails, the ids are kept, so the call can be retried.
        """
        with self._writing:
            while self._unwritten:
                count = min(_AT_ONCE, len(self._unwritten))
                ids = [self._unwritten.popleft() for _ in range(count)]
                try:
                    note_delivered(self._store, ids=ids)
                except BaseException:
                    self._unwritten.extendleft(ids)
                    raise

"""Wait between retries while Redis is failing, and log each cause once."""

import time
from threading import Event

import structlog

from smsfilter.store.server.backoff import Backoff

log = structlog.get_logger()

_FIRST_DELAY_S, _MAX_DELAY_S = 0.05, 2.0


class Outage:
    """Tracks a series of errors, from the first until the worker's loop succeeds again."""

    def __init__(self, stop: Event) -> None:
        self._causes: set[str] = set()
        self._began_at = 0.0
        self._backoff = Backoff(_FIRST_DELAY_S, _MAX_DELAY_S, sleep=stop.wait)

    @property
    def duration_s(self) -> float:
        return time.monotonic() - self._began_at if self._causes else 0.0

    def wait(self, cause: str) -> None:
        if not self._causes:
            self._began_at = time.monotonic()
        if cause not in self._causes:
            self._causes.add(cause)
            log.warning("interrupted; retrying", cause=cause)
        self._backoff.wait()

    def end(self) -> None:
        if self._causes:
            log.info("recovered", after_s=round(self.duration_s, 1))
            self._causes.clear()
            self._backoff.restart()

"""Backing off while Redis is in trouble, and saying so once."""

import time
from threading import Event

import structlog

log = structlog.get_logger()

_FIRST_DELAY_S, _MAX_DELAY_S = 0.05, 2.0


class Outage:
    def __init__(self, stop: Event) -> None:
        self._stop = stop
        self._causes: set[str] = set()
        self._began_at = 0.0
        self._delay_s = _FIRST_DELAY_S

    @property
    def duration_s(self) -> float:
        return time.monotonic() - self._began_at if self._causes else 0.0

    def wait(self, cause: str) -> None:
        if not self._causes:
            self._began_at = time.monotonic()
        if cause not in self._causes:
            self._causes.add(cause)
            log.warning("interrupted; retrying", cause=cause)
        self._stop.wait(self._delay_s)
        self._delay_s = min(2 * self._delay_s, _MAX_DELAY_S)

    def end(self) -> None:
        if self._causes:
            log.info("recovered", after_s=round(self.duration_s, 1))
            self._causes.clear()
            self._delay_s = _FIRST_DELAY_S

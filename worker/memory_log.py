"""Write a log line when Redis runs out of memory or shortens retention, and when it recovers."""

import structlog

from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.processes.workers import Beat
from smsfilter.store.server.connection import Store

log = structlog.get_logger()


class MemoryLog:
    """Watches the memory state that each heartbeat returns, and logs each change of it once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._was_shortened = self._was_full = False

    def note(self, beat: Beat) -> None:
        if beat.is_retention_shortened and not self._was_shortened:
            log.warning("retention is shortened to fit Redis's memory; to keep more, raise it")
        elif self._was_shortened and not beat.is_retention_shortened:
            log.info("retention is no longer shortened")
        self._was_shortened = beat.is_retention_shortened

        if beat.is_memory_full and not self._was_full:
            if why := read_metrics(self._store).out_of_memory:
                log.error("Redis is out of memory", cause=why.description)
                self._was_full = True
        elif self._was_full and not beat.is_memory_full:
            log.info("Redis has room again")
            self._was_full = False

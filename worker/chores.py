"""Work that a worker does between its batches, in turns so short that no message waits for long."""

import time
from collections.abc import Iterator


class Chore:
    """Runs one background job at a time: a generator that pauses after each page of work."""

    def __init__(self) -> None:
        self._job: Iterator[object] | None = None
        self._took_s, self._paused_at = 0.0, time.monotonic()
        self.last_job_s = 0.0  # How long the current job, or else the last one, has worked.

    @property
    def has_job(self) -> bool:
        return self._job is not None

    @property
    def rested_s(self) -> float:
        """How long ago the last turn ended."""
        return time.monotonic() - self._paused_at

    def start(self, job: Iterator[object]) -> None:
        self._job, self.last_job_s = job, 0.0

    def is_due(self, share: float) -> bool:
        """Return whether another turn would keep the chore within this share of the time."""
        return self.rested_s >= self._took_s * (1 / share - 1)

    def take_turn(self) -> None:
        """Do one page of the job. A job that raises an error is dropped."""
        job, self._job, started_at = self._job, None, time.monotonic()
        if job is not None:
            self._job = None if next(job, job) is job else job
            self._paused_at = time.monotonic()
            self._took_s = self._paused_at - started_at
            self.last_job_s += self._took_s

    def finish(self) -> None:
        while self._job is not None:
            self.take_turn()

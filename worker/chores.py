"""Run a worker's background jobs between its batches, in short turns that barely delay messages."""

import time
from collections.abc import Iterator


class Chore:
    """Runs one background job at a time, in short turns.

    A job is a generator. Each turn runs the job up to its next `yield`.
    """

    def __init__(self) -> None:
        self._job: Iterator[object] | None = None
        self._took_s, self._paused_at = 0.0, time.monotonic()
        # `last_job_s` is the total seconds that the latest background job has spent in its turns,
        # whether or not that job has finished.
        self.last_job_s = 0.0

    @property
    def has_job(self) -> bool:
        return self._job is not None

    @property
    def rested_s(self) -> float:
        """The seconds since the job's last turn ended."""
        return time.monotonic() - self._paused_at

    def start(self, job: Iterator[object]) -> None:
        self._job, self.last_job_s = job, 0.0

    def is_due(self, share: float) -> bool:
        """Return whether the background job has paused long enough to take another turn.

        The job may use at most `share` of the worker's time. For example, with a `share` of 0.1, a
        turn of 10 ms must be followed by a pause of 90 ms.
        """
        return self.rested_s >= self._took_s * (1 / share - 1)

    def take_turn(self) -> None:
        """Run the job up to its next `yield`. A job that raises an error is dropped."""
        job, self._job, started_at = self._job, None, time.monotonic()
        if job is not None:
            self._job = None if next(job, job) is job else job
            self._paused_at = time.monotonic()
            self._took_s = self._paused_at - started_at
            self.last_job_s += self._took_s

    def finish(self) -> None:
        while self._job is not None:
            self.take_turn()

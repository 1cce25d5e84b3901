"""Provide exponential backoff for anything that is retried or polled."""

import math
import time
from collections.abc import Callable


class Backoff:
    """Sleeps between retries, for pauses that double from `first_s` up to `longest_s` seconds.

    `wait` returns False once `timeout_s` has passed.

    >>> pauses = []
    >>> backoff = Backoff(1, 5, sleep=pauses.append)
    >>> [backoff.wait() for _ in range(4)], pauses
    ([True, True, True, True], [1, 2, 4, 5])
    """

    def __init__(
        self,
        first_s: float,
        longest_s: float,
        timeout_s: float = math.inf,
        *,
        factor: float = 2,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._first_s, self._longest_s, self._timeout_s = first_s, longest_s, timeout_s
        self._factor, self._sleep = factor, sleep
        self.restart()

    def restart(self) -> None:
        """Reset the pause to its first length, and start the timeout again."""
        self._pause_s = self._first_s
        self._deadline = time.monotonic() + self._timeout_s

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._deadline

    def wait(self) -> bool:
        """Sleep for the next pause and return True, or return False if the timeout has passed."""
        if self.is_over:
            return False
        self._sleep(self.next_pause_s())
        return True

    def next_pause_s(self) -> float:
        """Return the next pause in seconds, for a caller that does its own sleeping."""
        pause_s, self._pause_s = self._pause_s, min(self._factor * self._pause_s, self._longest_s)
        return pause_s

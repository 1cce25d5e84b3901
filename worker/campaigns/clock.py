"""Measure how far the messages' `sent_at` times are behind the server's clock."""

from collections import deque
from collections.abc import Sequence


class TrafficClock:
    """Measures how far the `sent_at` times of all recent messages are behind the server's clock.

    The lag is the shortest delay among the newest messages. So it is large when old traffic is
    replayed, because every message is old, but a few delayed messages do not raise it.
    """

    MESSAGES = 50  # The lag is measured over this many of the newest messages.

    def __init__(self) -> None:
        self._delays: deque[int] = deque(maxlen=self.MESSAGES)

    def note(self, times: Sequence[int], now_ms: int) -> None:
        """Record how long before `now_ms` each message was sent. `times` are in Unix ms."""
        self._delays.extend([now_ms - (time or now_ms) for time in times])

    @property
    def lag_ms(self) -> int:
        """The shortest delay between sending and arrival among the newest messages, in ms."""
        return max(0, min(self._delays, default=0))

    @property
    def is_sure(self) -> bool:
        """Whether enough messages have arrived for the measured delay, `lag_ms`, to be reliable."""
        return len(self._delays) == self.MESSAGES

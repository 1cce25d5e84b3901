"""How far the traffic's own clock, `sent_at`, runs behind the server's."""

from collections import deque
from collections.abc import Sequence


class TrafficClock:
    """Tells replayed traffic, in which every message is old, from a few delayed messages."""

    MESSAGES = 50  # The lag is measured over this many of the newest messages.

    def __init__(self) -> None:
        self._delays: deque[int] = deque(maxlen=self.MESSAGES)

    def note(self, times: Sequence[int], now_ms: int) -> None:
        """Record the delay of each message, given the times at which they were sent."""
        self._delays.extend([now_ms - (time or now_ms) for time in times])

    @property
    def lag_ms(self) -> int:
        """The shortest delay among the newest messages."""
        return max(0, min(self._delays, default=0))

    @property
    def is_sure(self) -> bool:
        """Whether enough messages have been seen to rely on `lag_ms`."""
        return len(self._delays) == self.MESSAGES

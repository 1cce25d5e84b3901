"""How far the traffic's own clock, `sent_at`, runs behind the server's."""

from collections import deque
from collections.abc import Sequence

from smsfilter.store.lessons import Step

_MESSAGES = 50


class TrafficClock:
    """Tells replayed traffic, in which every message is old, from a few delayed messages."""

    def __init__(self) -> None:
        self._delays: deque[int] = deque(maxlen=_MESSAGES)

    def note(self, steps: Sequence[Step], now_ms: int) -> None:
        newest = [step for step in steps[-_MESSAGES:] if not step.late]
        self._delays.extend([now_ms - (step.sent_at or now_ms) for step in newest])

    @property
    def lag_ms(self) -> int:
        """The shortest delay among the newest messages."""
        return max(0, min(self._delays, default=0))

    @property
    def is_sure(self) -> bool:
        """Whether there have been enough messages to put the clock back."""
        return len(self._delays) == _MESSAGES

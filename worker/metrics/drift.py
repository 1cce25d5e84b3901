"""Drift detection: river's ADWIN, watching the errors."""

from river.drift import ADWIN

_KEPT = 10_000


class DriftDetector:
    """Notices a rise in the error rate.

    ADWIN's state can be saved only by pickling, so this class keeps the sequence of errors, from
    which that state is rebuilt exactly.
    """

    def __init__(self, errors: bytes = b"") -> None:
        self._restart(errors)

    def update(self, is_error: bool) -> bool:
        """Return whether the error rate has risen. A fall is the model learning, and not drift."""
        adwin = self._adwin
        self.errors.append(is_error)
        adwin.update(is_error)
        if adwin.drift_detected:
            has_risen = adwin.estimation > sum(self.errors) / len(self.errors)
            self._restart(b"")
            return bool(has_risen)
        if len(self.errors) == 2 * _KEPT:
            self._restart(bytes(self.errors[_KEPT:]))
        return False

    def _restart(self, errors: bytes) -> None:
        self.errors = bytearray(errors)
        self._adwin = ADWIN(
            delta=0.002, clock=32, max_buckets=5, min_window_length=5, grace_period=10
        )
        for is_error in errors:
            self._adwin.update(is_error)

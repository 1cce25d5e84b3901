"""Drift detection: river's ADWIN, watching the errors."""

from river.drift import ADWIN

_KEPT = 10_000


class DriftDetector:
    """ADWIN's own state could only be pickled, so this keeps the errors that rebuild it exactly."""

    def __init__(self, errors: bytes = b"") -> None:
        self._restart(errors)

    def update(self, is_error: bool) -> bool:
        """Return whether the error rate has risen. A fall is the model learning, and not drift."""
        self.errors.append(is_error)
        self._adwin.update(is_error)
        if self._adwin.drift_detected:
            has_risen = self._adwin.estimation > sum(self.errors) / len(self.errors)
            self._restart(b"")
            return bool(has_risen)
        if len(self.errors) == 2 * _KEPT:
            self._restart(bytes(self.errors[_KEPT:]))
        return False

    def _restart(self, errors: bytes) -> None:
        self.errors = bytearray(errors)
        self._adwin = ADWIN()
        for is_error in errors:
            self._adwin.update(is_error)

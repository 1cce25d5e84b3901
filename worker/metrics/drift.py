"""Drift detection: river's ADWIN, watching the errors."""

# The core of river's ADWIN. `river.drift` would also load most of SciPy, which takes 60 MB.
from river._river_rust.drift import AdaptiveWindowing

_KEPT = 10_000


class DriftDetector:
    """Notices a rise in the error rate.

    ADWIN's own state could only be pickled, so this keeps the errors that rebuild it exactly.
    """

    def __init__(self, errors: bytes = b"") -> None:
        self._restart(errors)

    def update(self, is_error: bool) -> bool:
        """Return whether the error rate has risen. A fall is the model learning, and not drift."""
        adwin = self._adwin
        self.errors.append(is_error)
        if adwin.update(is_error):
            has_risen = adwin.get_total() / adwin.get_width() > sum(self.errors) / len(self.errors)
            self._restart(b"")
            return bool(has_risen)
        if len(self.errors) == 2 * _KEPT:
            self._restart(bytes(self.errors[_KEPT:]))
        return False

    def _restart(self, errors: bytes) -> None:
        self.errors = bytearray(errors)
        self._adwin = AdaptiveWindowing(
            delta=0.002, clock=32, max_buckets=5, min_window_length=5, grace_period=10
        )
        for is_error in errors:
            self._adwin.update(is_error)

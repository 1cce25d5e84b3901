"""Detect drift, which is a rise in the model's error rate, with river's ADWIN algorithm."""

from river.drift import ADWIN

_KEPT = 10_000


class DriftDetector:
    """Detects a rise in the model's error rate, using river's ADWIN change detector.

    `errors` records whether each recent prediction was wrong. Replaying `errors` rebuilds ADWIN's
    state exactly, so that state can be saved without pickling.
    """

    def __init__(self, errors: bytes = b"") -> None:
        self._restart(errors)

    def update(self, is_error: bool) -> bool:
        """Record whether one prediction was wrong, and return whether the error rate has risen.

        A fall in the error rate is not reported as drift, because it only means that the model is
        improving.
        """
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

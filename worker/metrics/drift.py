"""Drift detection: river's ADWIN, watching the errors."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from river.drift import ADWIN

_KEPT = 10_000


class DriftDetector:
    """Notices a rise in the error rate.

    ADWIN's own state could only be pickled, so this keeps the errors that rebuild it exactly.
    """

    def __init__(self, errors: bytes = b"") -> None:
        self.errors = bytearray(errors)
        self._adwin: ADWIN | None = None

    def update(self, is_error: bool) -> bool:
        """Return whether the error rate has risen. A fall is the model learning, and not drift."""
        adwin = self._adwin or self.warm_up()
        self.errors.append(is_error)
        adwin.update(is_error)
        if adwin.drift_detected:
            has_risen = adwin.estimation > sum(self.errors) / len(self.errors)
            self._restart(b"")
            return bool(has_risen)
        if len(self.errors) == 2 * _KEPT:
            self._restart(bytes(self.errors[_KEPT:]))
        return False

    def warm_up(self) -> "ADWIN":
        """Build ADWIN now. Its import takes most of a second, and few commands need it."""
        from river.drift import ADWIN

        self._adwin = adwin = ADWIN()
        for is_error in self.errors:
            adwin.update(is_error)
        return adwin

    def _restart(self, errors: bytes) -> None:
        self.errors, self._adwin = bytearray(errors), None

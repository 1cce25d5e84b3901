"""Grade verdicts by the labels that come for them."""

from collections.abc import Iterable, Mapping

from smsfilter.store.learning.lessons import Lesson
from smsfilter.store.messages.entries import VerdictName
from smsfilter.worker.metrics.drift import DriftDetector
from smsfilter.worker.metrics.figures import Figures
from smsfilter.worker.metrics.window import Graded, Window

_NOT_FOR_AUDITS = ("accuracy", "unsure")


class Grader:
    """Keeps the rolling window, the window of audits and the drift detector."""

    def __init__(
        self, size: int, window: Iterable[Graded] = (), audits: Iterable[Graded] = ()
    ) -> None:
        self.window, self.audits = Window(size, window), Window(size, audits)
        self.drift = DriftDetector()

    def resize(self, size: int) -> None:
        self.window, self.audits = (Window(size, w.contents()) for w in (self.window, self.audits))

    def grade(
        self, lessons: Iterable[Lesson], verdicts: Mapping[str, tuple[VerdictName, float]]
    ) -> int:
        """Grade the verdicts that these lessons label, and return how many drifts were found.

        `verdicts` holds, by message id, the verdicts and scores from the lessons' own log entry.
        """
        drifts = 0
        for lesson in lessons:
            if lesson.label in ("undo", "forget"):
                self.window.remove(lesson.key)
                self.audits.remove(lesson.key)
            elif lesson.unaudit:
                self.audits.remove(lesson.key)
            else:
                drifts += self._grade(lesson, verdicts.get(lesson.id, lesson.published))
        return drifts

    def regrade(self, verdicts: Mapping[int, VerdictName]) -> None:
        for key, verdict in verdicts.items():
            self.window.regrade(key, verdict)
            self.audits.regrade(key, verdict)

    def figures(self, blocked_share: float | None = None) -> Figures:
        """Return the figures of the rolling window and of the audits.

        `blocked_share` is the share of all traffic that is blocked, and weights the audits.
        """
        return self.window.figures() | {
            f"audit_{name}": value
            for name, value in self.audits.figures(blocked_share).items()
            if name not in _NOT_FOR_AUDITS
        }

    def spread(self, blocked_share: float | None = None) -> dict[str, object]:
        return {"window": self.window.spread(), "audit": self.audits.spread(blocked_share)}

    def _grade(self, lesson: Lesson, published: tuple[VerdictName, float] | None) -> bool:
        """Grade one lesson's verdict, and return whether that revealed a drift."""
        is_spam, has_drifted = lesson.label == "spam", False
        graded = (lesson.key, is_spam, *published) if published else None
        if not lesson.first:
            self.audits.relabel(lesson.key, is_spam)
            graded = self.window.relabel(lesson.key, is_spam) or graded
        elif graded:
            self.window.add(graded)
            has_drifted = self.drift.update((graded[3] >= 0.5) != is_spam)
        if lesson.audit and graded:
            self.audits.add(graded)
        return has_drifted

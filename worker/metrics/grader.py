"""Compare each message's verdict with its label, to keep the rolling quality figures up to date."""

from collections.abc import Iterable, Mapping

from smsfilter.store.learning.lessons import Lesson
from smsfilter.store.messages.entries import VerdictName
from smsfilter.worker.metrics.drift import DriftDetector
from smsfilter.worker.metrics.figures import Figures
from smsfilter.worker.metrics.window import Graded, Window

_NOT_FOR_AUDITS = ("accuracy", "unsure")


class Grader:
    """Compares verdicts with labels, and keeps the results for the rolling quality figures.

    `window` holds the newest labelled messages, and `audits` holds the newest that were drawn at
    random for review. `drift` watches for a rise in the error rate.
    """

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
        """Update the quality figures by comparing each lesson's label with its message's verdict.

        A message that was scored in the same log entry as its lesson has its verdict and score in
        `verdicts`, by message id. For a message that was scored earlier, the lesson carries both.

        Return how many times drift (a rise in the error rate) was detected.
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
        """Return the quality figures of the newest labelled messages, and those of the audits.

        The audits' figures have names that start with `audit_`. They are weighted by
        `blocked_share`, which is the share of all traffic that was blocked.
        """
        return self.window.figures() | {
            f"audit_{name}": value
            for name, value in self.audits.figures(blocked_share).items()
            if name not in _NOT_FOR_AUDITS
        }

    def spread(self, blocked_share: float | None = None) -> dict[str, object]:
        return {"window": self.window.spread(), "audit": self.audits.spread(blocked_share)}

    def _grade(self, lesson: Lesson, published: tuple[VerdictName, float] | None) -> bool:
        """Record one lesson's label against its message's verdict and score (`published`).

        Return whether the drift detector then found a rise in the error rate.
        """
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

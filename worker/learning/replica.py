"""Everything that follows from the log: the model, the rolling windows and drift. No I/O."""

from collections.abc import Collection, Iterable

from msgspec import Struct, field

from smsfilter.store.entries import WARM_UP, Verdict
from smsfilter.store.lessons import Lesson, Lessons, ModelSettings
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.metrics.drift import DriftDetector
from smsfilter.worker.metrics.figures import Figures
from smsfilter.worker.metrics.window import Window
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.verdicts import decide
from smsfilter.worker.snapshots.file_format import Snapshot

_AUDIT_FIGURES = ("precision", "recall", "f1", "auc", "window")


class Outcome(Struct):
    """What applying an entry of the log gave, for one worker to publish."""

    verdicts: list[Verdict] = field(default_factory=list)
    learned: int = 0
    drifts: int = 0
    clears_metrics: bool = False


class Replica:
    def __init__(self, stored: Snapshot, window_size: int) -> None:
        self.model = Model.from_state(stored.model)
        self._window_size = window_size
        self.window = Window(window_size, stored.window)
        self._audits = Window(window_size, stored.audits)
        self._drift = DriftDetector(stored.errors)
        self.lineage = stored.lineage

    def to_snapshot(self, position: int) -> Snapshot:
        """A copy, which later lessons do not touch."""
        return Snapshot(
            self.model.to_state(),
            self.lineage,
            position,
            self.window.contents(),
            self._audits.contents(),
            bytes(self._drift.errors),
        )

    def learn(self, batch: Lessons, only: Collection[int], outcome: Outcome) -> None:
        """Apply the batch's lessons with these indexes."""
        lessons = [batch.lessons[index] for index in only]
        before = self.model.lessons
        for lesson, assessment in zip(lessons, self.model.learn(lessons), strict=True):
            if lesson.label in ("undo", "forget"):
                self.window.remove(lesson.key)
                self._audits.remove(lesson.key)
            elif lesson.late:
                outcome.drifts += self._grade(lesson)
            else:
                verdict = decide(lesson.id, assessment, batch, lesson.trusted)
                outcome.verdicts.append(verdict)
                if verdict.reason != WARM_UP:
                    lesson.published = (verdict.verdict, verdict.score)
                    outcome.drifts += self._grade(lesson)
        outcome.learned += self.model.lessons - before

    def reset(self, settings: ModelSettings, at: int) -> None:
        self._replace(Model(settings), Lineage(self.lineage.epoch, since=at, reset_at=at))
        self.window, self._audits = Window(self._window_size), Window(self._window_size)

    def rebuild(self, settings: ModelSettings, at: int) -> None:
        self._replace(self.model.rebuilt(settings), self.lineage.inherited(self.lineage, at, at))

    def load(self, stored: Snapshot, forgotten: Iterable[int], at: int) -> None:
        lineage = self.lineage.inherited(stored.lineage, stored.position, at)
        self._replace(Model.from_state(stored.model), lineage)
        self.model.withdraw(forgotten)

    def figures(self) -> Figures:
        audited = self._audits.figures()
        return {
            **self.window.figures(),
            **{f"audit_{name}": audited[name] for name in _AUDIT_FIGURES},
            "ready": int(self.model.ready),
            "spam_lessons": self.model.spam_lessons,
            "ham_lessons": self.model.ham_lessons,
        }

    def spread(self) -> dict[str, object]:
        return {"window": self.window.spread(), "audit": self._audits.spread()}

    def _replace(self, model: Model, lineage: Lineage) -> None:
        self.model, self.lineage, self._drift = model, lineage, DriftDetector()

    def _grade(self, lesson: Lesson) -> bool:
        """Return whether this message showed a drift."""
        is_spam, has_drifted = lesson.label == "spam", False
        graded = (lesson.key, is_spam, *lesson.published) if lesson.published else None
        if not lesson.first:
            self._audits.relabel(lesson.key, is_spam)
            graded = self.window.relabel(lesson.key, is_spam) or graded
        elif graded:
            self.window.add(graded)
            has_drifted = self._drift.update((graded[3] >= 0.5) != is_spam)
        if lesson.audit and graded:
            self._audits.add(graded)
        return has_drifted

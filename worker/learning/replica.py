"""Everything that follows from the log: the model, its grading and the shared settings. No I/O."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from smsfilter.config.settings import MAX_WINDOW
from smsfilter.store.entries import Verdict
from smsfilter.store.lessons import Lesson, ModelSettings, SharedSettings, Step
from smsfilter.store.policy import Policy
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.metrics.drift import DriftDetector
from smsfilter.worker.metrics.figures import Figures
from smsfilter.worker.metrics.grader import Grader
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.verdicts import score_and_learn
from smsfilter.worker.snapshots.file_format import Snapshot


class Outcome(Struct):
    """What applying an entry of the log gave, for one worker to publish."""

    position: int
    total: int
    is_reset: bool = False
    verdicts: list[Verdict] = field(default_factory=list)
    taught: list[str] = field(default_factory=list)  # The ids of its lessons.
    learned: int = 0
    drifts: int = 0

    @property
    def ids(self) -> list[str]:
        """The messages whose records publishing it changes."""
        return [*dict.fromkeys([*(verdict.id for verdict in self.verdicts), *self.taught])]


class Replica:
    """One worker's copy of the shared state. Workers at the same position have equal ones."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.settings = snapshot.settings  # None until a worker has logged some.
        self.model = Model.from_state(snapshot.model)
        self.lineage = snapshot.lineage
        self.grader = Grader(self._window_size, snapshot.window, snapshot.audits)
        self.grader.drift = DriftDetector(snapshot.errors)

    @property
    def _window_size(self) -> int:
        """The first release logged no settings, so until they are known nothing is dropped."""
        return self.settings.window if self.settings else MAX_WINDOW

    def to_snapshot(self, position: int) -> Snapshot:
        """Return a copy, which later lessons do not touch."""
        return Snapshot(
            self.model.to_state(),
            self.lineage,
            position,
            self.grader.window.contents(),
            self.grader.audits.contents(),
            bytes(self.grader.drift.errors),
            self.settings,
        )

    def learn(self, steps: Sequence[Step], policy: Policy, outcome: Outcome) -> None:
        """Score, learn and grade some steps of one entry, and add what they give to its outcome."""
        before = self.model.lessons
        outcome.verdicts += score_and_learn(self.model, steps, policy)
        outcome.learned += self.model.lessons - before
        lessons = [step for step in steps if isinstance(step, Lesson)]
        outcome.taught += [lesson.id for lesson in lessons]
        outcome.drifts += self.grader.grade(lessons, {v.id: v for v in outcome.verdicts})

    def configure(self, settings: SharedSettings) -> None:
        self.settings = settings
        self.grader.resize(settings.window)

    def reset(self, settings: ModelSettings, at: int) -> None:
        self._replace(Model(settings), Lineage(self.lineage.epoch, since=at, reset_at=at))
        self.grader = Grader(self._window_size)

    def rebuild(self, settings: ModelSettings, at: int) -> None:
        lineage = self.lineage.rebuilt((lesson.key for lesson in self.model.memory), at)
        self._replace(self.model.rebuilt(settings), lineage)

    def load(self, snapshot: Snapshot, forgotten: Iterable[int], at: int) -> None:
        lineage = self.lineage.inherited(snapshot.lineage, snapshot.position, at)
        self._replace(Model.from_state(snapshot.model), lineage)
        self.model.withdraw(forgotten)

    def figures(self) -> Figures:
        return self.grader.figures() | {
            "ready": int(self.model.ready),
            "spam_lessons": self.model.spam_lessons,
            "ham_lessons": self.model.ham_lessons,
        }

    def _replace(self, model: Model, lineage: Lineage) -> None:
        self.model, self.lineage, self.grader.drift = model, lineage, DriftDetector()

"""Hold the state that a worker builds from the log: the model, metrics and shared settings.

This module does no I/O.
"""

from collections.abc import Iterable

from msgspec import field

from smsfilter.config.settings import MAX_WINDOW
from smsfilter.store.learning.lessons import Lesson, ModelSettings, SharedSettings
from smsfilter.store.messages.entries import VerdictName, as_graded
from smsfilter.store.policy.terms import Policy
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.metrics.drift import DriftDetector
from smsfilter.worker.metrics.figures import Figures
from smsfilter.worker.metrics.grader import Grader
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.filter import Filter, Results
from smsfilter.worker.policy.steps import Steps
from smsfilter.worker.snapshots.file_format import Snapshot


class Outcome(Results, kw_only=True):
    """The results of applying one log entry, which one of the workers publishes."""

    position: int
    total: int
    is_reset: bool = False
    # `is_indexed` is True if release 0.1.0 wrote this log entry. Its messages are then already in
    # the Redis list that orders records for expiry, and must not be added again.
    is_indexed: bool = False
    # `taught` lists the ids of the messages that this log entry has lessons for.
    taught: list[str] = field(default_factory=list)
    # `called_ham` lists the ids of the messages that this log entry gives a late `ham` label. Any
    # of them that were blocked are then released to the gateway.
    called_ham: list[str] = field(default_factory=list)
    # A variant or a hold can change a labelled message's verdict. Neither is in the log, so other
    # workers could grade a different verdict from the one that was published. `regraded` maps each
    # such message's hashed id to its published verdict. The map is appended to the log as a
    # `Regraded` entry, which keeps all workers' rolling figures the same.
    regraded: dict[int, VerdictName] = field(default_factory=dict)
    learned: int = 0
    drifts: int = 0

    @property
    def ids(self) -> list[str]:
        """The ids of the messages whose records change when this outcome is published."""
        return [*dict.fromkeys([*self.judged.ids, *self.taught])]


class Replica:
    """One worker's copy of the model, the rolling figures and the shared settings.

    All of it is built from the log, except the hold and the variants, which are read from Redis.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        # `settings` is None until some worker has written the shared settings to the log.
        self.settings = snapshot.settings
        model = Model.from_state(snapshot.model)
        self.filter = Filter(
            model, snapshot.reference, snapshot.ham_scores, snapshot.reports, snapshot.raised_scores
        )
        self.lineage = snapshot.lineage
        self.grader = Grader(self._window_size, snapshot.window, snapshot.audits)
        self.grader.drift = DriftDetector(snapshot.errors)

    @property
    def model(self) -> Model:
        return self.filter.model

    @property
    def _window_size(self) -> int:
        """The size of the rolling window, or the largest allowed size if no settings are logged.

        Release 0.1.0 logged no settings. Using the largest size means that no graded message is
        dropped from the window before the real size is known.
        """
        return self.settings.window if self.settings else MAX_WINDOW

    def to_snapshot(self, position: int) -> Snapshot:
        """Return a copy of the replica's state, which later lessons do not change."""
        return Snapshot(
            self.model.to_state(),
            self.lineage,
            position,
            self.filter.likeness.reference(),
            self.filter.budgets.plain.contents(),
            self.grader.window.contents(),
            self.grader.audits.contents(),
            bytes(self.grader.drift.errors),
            self.settings,
            self.filter.reports.to_state(),
            self.filter.budgets.raised.contents(),
        )

    def learn(
        self, steps: Steps, policy: Policy, outcome: Outcome, *, observes: bool = True
    ) -> None:
        """Score, learn and grade some steps of one log entry, and add the results to `outcome`."""
        before = self.model.lessons
        self.filter.take(steps, policy, outcome, observes=observes)
        outcome.learned += self.model.lessons - before
        lessons = [step for step in steps.objects.values() if isinstance(step, Lesson)]
        outcome.taught += [lesson.id for lesson in lessons]
        outcome.called_ham += [
            one.id for one in lessons if one.late and one.label == "ham" and not one.unaudit
        ]
        outcome.drifts += self.grader.grade(lessons, outcome.by_the_log)
        decisions = dict(zip(outcome.judged.ids, outcome.judged.decisions, strict=True))
        for lesson in lessons:
            if own := outcome.by_the_log.get(lesson.id):
                published = as_graded(*decisions[lesson.id][:2])
                if own[0] != published:
                    outcome.regraded[lesson.key] = published

    def configure(self, settings: SharedSettings) -> None:
        self.settings = settings
        self.grader.resize(settings.window)

    def reset(self, settings: ModelSettings, at: int) -> None:
        self._replace(Filter(Model(settings)), Lineage(self.lineage.epoch, since=at, reset_at=at))
        self.grader = Grader(self._window_size)

    def rebuild(self, settings: ModelSettings, at: int) -> None:
        old, model = self.filter, self.model.rebuilt(settings)
        lineage = self.lineage.rebuilt((lesson.key for lesson in old.model.memory), at)
        new = Filter(
            model,
            old.likeness.reference(),
            old.budgets.plain.contents(),
            old.reports.to_state(),
            old.budgets.raised.contents(),
        )
        self._replace(new, lineage)

    def load(self, snapshot: Snapshot, forgotten: Iterable[int], at: int) -> None:
        model, reports = Model.from_state(snapshot.model), self.filter.reports.to_state()
        # When a snapshot's model is loaded, keep the subscriber reports that the worker has now.
        # Use the snapshot's reports only if the worker has none, as after a reset of the model.
        if not reports.written and snapshot.reports:
            reports = snapshot.reports
        model.withdraw(forgotten)
        new = Filter(
            model, snapshot.reference, snapshot.ham_scores, reports, snapshot.raised_scores
        )
        new.reports.reopen(lambda key: model.memory.get(key) is None)
        self._replace(new, self.lineage.inherited(snapshot.lineage, snapshot.position, at))

    def figures(self, blocked_share: float | None = None) -> Figures:
        return self.grader.figures(blocked_share) | {
            "ready": int(self.model.ready),
            "spam_lessons": self.model.spam_lessons,
            "ham_lessons": self.model.ham_lessons,
        }

    def _replace(self, new: Filter, lineage: Lineage) -> None:
        # The model is being replaced, but the hold and the variants stay as they are, because they
        # are read from Redis and not built from the log.
        new.hold, new.standings = self.filter.hold, self.filter.standings
        self.filter, self.lineage, self.grader.drift = new, lineage, DriftDetector()

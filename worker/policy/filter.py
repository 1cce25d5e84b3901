"""Turn steps into verdicts, with the model and all the checks that are applied to its scores."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import groupby

from msgspec import Struct, field

from smsfilter.store.learning.lessons import Erasure, Lesson, Report, Step
from smsfilter.store.learning.questions import Question
from smsfilter.store.messages.entries import BINARY_TEXT, Verdict, VerdictName
from smsfilter.store.messages.records import fingerprint
from smsfilter.store.policy.terms import Policy
from smsfilter.store.variants.variant import ESTABLISHED_LABELS, Variant
from smsfilter.worker.campaigns.hearing import Hearing
from smsfilter.worker.campaigns.likeness import Likeness, Reference
from smsfilter.worker.campaigns.reports import Reports, ReportsState
from smsfilter.worker.campaigns.signature import signatures
from smsfilter.worker.campaigns.standing import Standings
from smsfilter.worker.model.model import Assessments, Model
from smsfilter.worker.model.text.folding import readable
from smsfilter.worker.policy.budget import Budgets
from smsfilter.worker.policy.decided import Decided
from smsfilter.worker.policy.deciding import Deciding
from smsfilter.worker.policy.hold import Hold
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.policy.steps import Steps
from smsfilter.worker.policy.verdicts import by_thresholds


class Results(Struct):
    """The verdicts, observations and questions that `Filter.take` produced from some steps."""

    judged: Judged = field(default_factory=Judged)
    # By id, the verdicts and scores that follow from the log alone, for grading: see `Regraded`.
    by_the_log: dict[str, tuple[VerdictName, float]] = field(default_factory=dict)
    # By id, each graded message's `Verdict.odds`, unless that is 1.
    odds: dict[str, float] = field(default_factory=dict)
    # Observations to share with other workers' holds.
    observations: list[str] = field(default_factory=list)
    begins_hold: bool = False
    questions: list[Question] = field(default_factory=list)
    reports: int = 0  # How many reports were counted.


class Filter:
    """Scores, decides and learns, one step after another. How they are batched changes nothing."""

    def __init__(
        self,
        model: Model,
        reference: Reference | None = None,
        ham_scores: Iterable[tuple[int, float]] = (),
        reports: ReportsState | None = None,
        raised_scores: Iterable[tuple[int, float]] | None = None,
    ) -> None:
        self.model, self._reference = model, reference
        self.budgets, self.hold = Budgets(ham_scores, raised_scores), Hold()
        self.standings, self.decided = Standings(), Decided()
        self.reports = Reports(reports or ReportsState())
        self._hearing = Hearing(self.reports, model.memory)

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.model, self._reference)

    def warm_up(self) -> None:
        """Load or compile the kernels now, and not when the first message waits for them."""
        self.likeness.follow(self.model.take([], [], {}).run)
        self.model.warm_up()
        Hold().observe(0, signatures([""])[0])

    def take(
        self, steps: Steps, policy: Policy, results: Results | None = None, *, observes: bool = True
    ) -> Results:
        """Score and decide the messages among some steps, and learn the labels, in order.

        Only the worker that screened the steps counts the messages in their variants. Pass
        `observes=False` if another worker has already shown the messages to the hold, or if they
        are only being tried out.
        """
        results = results or Results()
        objects = steps.objects
        has_labels = any(step.label for step in objects.values())
        if not any(isinstance(step, Report) for step in objects.values()):
            self._judge(steps, policy, results, observes, has_labels)
            return results
        for is_reports, run in groupby(
            range(len(steps)), lambda row: isinstance(objects.get(row), Report)
        ):
            part = steps.select([*run])
            if is_reports:
                self._hear(
                    [step for step in part.objects.values() if isinstance(step, Report)],
                    policy,
                    results,
                )
            else:
                self._judge(part, policy, results, observes, has_labels)
        return results

    def try_out(self, messages: Steps, policy: Policy) -> list[Verdict]:
        """Return the verdicts that uncounted messages would get now, and change nothing."""
        return self.take(messages, policy, observes=False).judged.verdicts()

    def _judge(
        self, steps: Steps, policy: Policy, results: Results, observes: bool, has_labels: bool
    ) -> None:
        """Score, decide and learn from steps, none of which is a report.

        With `has_labels`, a later step may grade any of these messages.
        """
        # `likeness` is built on first use, which must happen before the model changes.
        likeness, objects = self.likeness, steps.objects
        lessons = {row: step for row, step in objects.items() if isinstance(step, Lesson)}
        cleaned = [one.cleaned for one in steps.templates] or readable(steps.texts)
        assessed = self.model.take(cleaned, steps.senders, lessons)
        found = likeness.follow(assessed.run, _late_lessons(lessons, assessed))
        deciding = Deciding(self, steps, policy, assessed, found, observes=observes)
        if steps.templates and observes:
            deciding.reuse_decisions()

        for row, step in objects.items() if has_labels else ():
            score, is_ready = assessed.scores[row], assessed.ready[row]
            decision = deciding.decide_through(row, step)
            if not step.late:
                self._grade_by_the_log(step, score, is_ready, policy, results)
                if decision.odds != 1:
                    results.odds[step.id] = decision.odds
            if isinstance(step, Lesson):
                deciding.note_singles(row + 1)
                self._take_label(step, score, is_ready, results)
                deciding.after_a_label()
                # The hold observes late labels too, so that they alone can end a hold.
                if step.late and is_ready:
                    deciding.show_to_hold(row, step)
        results.judged.extend(deciding.finish())
        results.observations += deciding.observations
        results.begins_hold |= deciding.begins_hold

    def _grade_by_the_log(
        self, message: Step, score: float, is_ready: bool, policy: Policy, results: Results
    ) -> None:
        if match := policy.matches.get(message.id):
            results.by_the_log[message.id] = match.verdict, score
        elif is_ready and message.text != BINARY_TEXT:
            verdict = by_thresholds(score, policy.terms_for(message.customer), self.budgets.plain)
            results.by_the_log[message.id] = verdict, score

    def _take_label(self, lesson: Lesson, score: float, is_ready: bool, results: Results) -> None:
        self._keep_budget(lesson, score if is_ready else None, results)
        if isinstance(lesson, Erasure):
            self.reports.erase(lesson.key)
        if not lesson.reporter and (variant := self.standings.label(lesson)):
            results.questions += _conflicts(lesson, variant)

    def _keep_budget(self, lesson: Lesson, score: float | None, results: Results) -> None:
        """Update the budgets for blocked ham with a label.

        Only ham from an unbiased sample counts, since other labels tend to be of the filter's
        mistakes.
        """
        if lesson.label != "ham" or lesson.unaudit or lesson.off_budget:
            self.budgets.remove(lesson.key)
            return
        if lesson.late or score is None:
            graded = lesson.published or results.by_the_log.get(lesson.id)
            score = graded[1] if lesson.audit and graded else None
        if score is not None:
            self.budgets.add(lesson.key, score, results.odds.get(lesson.id, lesson.odds))

    def _hear(self, reports: list[Report], policy: Policy, results: Results) -> None:
        for report, question, lesson in self._hearing.hear(reports):
            if question:
                results.reports += 1
                results.questions.append(question)
            if lesson:
                self._judge(Steps.of([lesson]), policy, results, observes=False, has_labels=True)
                if report.label == "ham" and (variant := self.standings.variant_of(report)):
                    self.standings.variants.note_ham_report(variant)


def _late_lessons(lessons: Mapping[int, Lesson], assessed: Assessments) -> list[int]:
    """Return the places of the operations that learned late labels, after warm-up."""
    return [
        operation
        for row, lesson in lessons.items()
        if lesson.late and lesson.label in ("spam", "ham") and assessed.ready[row]
        if (operation := assessed.operations[row]) is not None
    ]


def _conflicts(lesson: Lesson, variant: Variant) -> list[Question]:
    """Return a question for review if this label disagrees with its variant's other labels."""
    ham, spam = variant.label_counts()
    if not (ham and spam):
        return []
    same, others = (spam, ham) if lesson.label == "spam" else (ham, spam)
    is_disputed = others >= max(same, ESTABLISHED_LABELS) or same == ESTABLISHED_LABELS
    if not (is_disputed and (lesson.label == "spam" or lesson.label == "ham")):
        return []
    return [Question("conflict", fingerprint(variant.id), lesson.id, lesson.label, spam, ham)]

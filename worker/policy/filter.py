"""Score messages with the model, turn the scores into verdicts, and learn from labels."""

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
    """Holds what `Filter.take` produced from a batch, such as verdicts and questions for review."""

    judged: Judged = field(default_factory=Judged)
    # `by_the_log` maps a message's id to the verdict and score that any worker can compute from the
    # log of lessons alone. That verdict may differ from the one that was sent, because variants and
    # holds are not in the log. The rolling figures compare the message's label with the verdict in
    # `by_the_log`, unless a `Regraded` log entry corrects that verdict.
    by_the_log: dict[str, tuple[VerdictName, float]] = field(default_factory=dict)
    # `odds` maps the id of each graded message to the factor by which its source and targets raised
    # its odds of spam. A factor of 1 is left out.
    odds: dict[str, float] = field(default_factory=dict)
    # `observations` has the evidence of unfamiliar traffic that these messages gave the hold, so
    # that the evidence can be shared with other workers.
    observations: list[str] = field(default_factory=list)
    begins_hold: bool = False
    questions: list[Question] = field(default_factory=list)
    reports: int = 0  # `reports` is how many subscribers' reports were counted in this batch.


class Filter:
    """Scores messages, gives them verdicts and learns from labels, in the order of the stream.

    The results are the same however the stream is cut into batches.
    """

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
        """Load or compile the numba functions now, so that the first message is not delayed."""
        self.likeness.follow(self.model.take([], [], {}).run)
        self.model.warm_up()
        Hold().observe(0, signatures([""])[0])

    def take(
        self, steps: Steps, policy: Policy, results: Results | None = None, *, observes: bool = True
    ) -> Results:
        """Score and decide a batch's messages, and learn the batch's labels, in order.

        Messages are counted in their variants only by the worker that read them from the input
        stream, and not by a worker that reads them from the log.

        With `observes=False`, the messages are neither counted in their variants nor used as
        evidence for a hold. Pass False if another worker has already processed the messages, or if
        they are only being tried out.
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
        """Return the verdicts that these messages would get now, without changing any state.

        The messages must be marked `is_uncounted`.
        """
        return self.take(messages, policy, observes=False).judged.verdicts()

    def _judge(
        self, steps: Steps, policy: Policy, results: Results, observes: bool, has_labels: bool
    ) -> None:
        """Score and decide the messages in `steps`, and learn the labels in `steps`.

        `take` splits a batch at its subscribers' reports, and calls this method for each run of
        other steps. `has_labels` says whether the whole batch has a label. If it has, that label
        may be for a message in `steps`, so verdicts are also kept in `results.by_the_log` for
        grading.
        """
        # Read `self.likeness` before the model learns anything from this batch, because that
        # property is built from the model's state on first use.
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
                # The text of a late label also counts as evidence for the hold, so that answers in
                # review can end a hold even if no new messages arrive.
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
        """Add a labelled message's score to the budget for blocked ham, or remove the score.

        A score is added only for ham that was labelled on arrival or drawn at random for an audit.
        Other late labels are mostly for the filter's mistakes, so they would overstate how much ham
        is blocked. The score is removed if, for example, the message is no longer labelled ham.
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
    """Return the indexes, in the model's results, of labels that came after their messages.

    The model runs a batch as a list of operations, each of which scores or learns one text. The
    result has the indexes into that list. Labels that were learned during warm-up are left out.
    """
    return [
        operation
        for row, lesson in lessons.items()
        if lesson.late and lesson.label in ("spam", "ham") and assessed.ready[row]
        if (operation := assessed.operations[row]) is not None
    ]


def _conflicts(lesson: Lesson, variant: Variant) -> list[Question]:
    """Return a question for review if a new label conflicts with its variant's other labels.

    The result is a list of one question, or an empty list.
    """
    ham, spam = variant.label_counts()
    if not (ham and spam):
        return []
    same, others = (spam, ham) if lesson.label == "spam" else (ham, spam)
    is_disputed = others >= max(same, ESTABLISHED_LABELS) or same == ESTABLISHED_LABELS
    if not (is_disputed and (lesson.label == "spam" or lesson.label == "ham")):
        return []
    return [Question("conflict", fingerprint(variant.id), lesson.id, lesson.label, spam, ham)]

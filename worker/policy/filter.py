"""Steps in, verdicts out: the model, with all that stands between its scores and a block."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress, groupby

from msgspec import Struct, field

from smsfilter.store.entries import BINARY_TEXT, Verdict, VerdictName
from smsfilter.store.lessons import Lesson, Report, Scored, Step, Unlabelled
from smsfilter.store.policy.senders import PARTY_KEYS, party_keys
from smsfilter.store.policy.terms import Policy, Terms
from smsfilter.store.questions import Question
from smsfilter.store.records import fingerprint
from smsfilter.store.variants.targets import is_domain, raised
from smsfilter.store.variants.variant import ESTABLISHED_LABELS, Variant
from smsfilter.worker.campaigns.likeness import Findings, Likeness, Reference
from smsfilter.worker.campaigns.reports import Reports, ReportsState
from smsfilter.worker.campaigns.signature import NEAR, Signatures, signatures
from smsfilter.worker.campaigns.standing import Standings
from smsfilter.worker.model.model import MAX_LESSON_LENGTH, Assessment, Model
from smsfilter.worker.model.parameters import HAM, SPAM
from smsfilter.worker.model.text.links import links_in
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.budget import Budget
from smsfilter.worker.policy.hold import Hold, has_strangers_links
from smsfilter.worker.policy.verdicts import by_thresholds, decide


class Results(Struct):
    """What some steps gave."""

    judged: list[tuple[Step, Verdict]] = field(default_factory=list)
    # By id, the verdicts and scores that follow from the log alone, for grading: see `Regraded`.
    by_the_log: dict[str, tuple[VerdictName, float]] = field(default_factory=dict)
    odds: dict[str, float] = field(default_factory=dict)  # Their `Verdict.odds`, unless that is 1.
    observations: list[str] = field(default_factory=list)  # For the other workers' holds.
    begins_hold: bool = False
    questions: list[Question] = field(default_factory=list)
    reports: int = 0  # That were heard.

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for _, verdict in self.judged]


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
        self.budget, self.hold, self.standings = Budget(ham_scores), Hold(), Standings()
        self.raised_budget = Budget(
            self.budget.contents() if raised_scores is None else raised_scores
        )
        self._overruling: deque[int] = deque(maxlen=200)  # The keys of some lessons.
        self.reports = Reports(reports or ReportsState())

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.model, self._reference)

    def warm_up(self) -> None:
        """Load or compile the kernels now, and not when the first message waits for them."""
        self.likeness.follow(self.model.take([])[1])
        self.model.warm_up()
        Hold().observe(0, signatures([""])[0])

    def take(
        self,
        steps: Sequence[Step],
        policy: Policy,
        results: Results | None = None,
        *,
        cleaned: Mapping[str, str] | None = None,
        observes: bool = True,
    ) -> Results:
        """Take steps in order.

        Only the worker that screened the steps has their `cleaned` texts, and only it counts the
        messages in their variants. Without `observes`, another worker has told the hold of them.
        """
        results = results or Results()
        has_labels = any(step.label for step in steps)
        has_reports = Report in {*map(type, steps)}
        for is_reports, run in (
            groupby(steps, _is_report) if has_reports else [(False, iter(steps))]
        ):
            if is_reports:
                self._hear([step for step in run if isinstance(step, Report)], policy, results)
            else:
                self._judge([*run], policy, results, cleaned, observes, has_labels)
        return results

    def raised_threshold(self, terms: Terms) -> float:
        """Return the threshold for a score that a message's source and targets have raised.

        Such blocks may use only the part of the blocked-ham budget that plain scores leave.
        """
        return self.raised_budget.threshold(terms, spent=self.budget.spent(terms))

    def try_out(
        self,
        messages: Sequence[Unlabelled],
        policy: Policy,
        cleaned: Mapping[str, str] | None = None,
    ) -> list[Verdict]:
        """Return the verdicts that these messages would get now, and change nothing.

        Pass `cleaned` only for messages that were screened as uncounted.
        """
        return self.take(messages, policy, cleaned=cleaned, observes=False).verdicts

    def _judge(
        self,
        steps: Sequence[Step],
        policy: Policy,
        results: Results,
        cleaned: Mapping[str, str] | None,
        observes: bool,
        has_labels: bool = True,
    ) -> None:
        """Take steps that are no reports. With `has_labels`, a later step may grade any of them."""
        likeness = self.likeness  # Before the model changes.
        assessments, run = self.model.take(steps, cleaned)
        standings = self.standings
        late = _late_lessons(steps, assessments) if has_labels else []
        doubts = _Doubts(self, likeness.follow(run, late), results if observes else None)
        for step, assessment in zip(steps, assessments, strict=True):
            if not (step.late or isinstance(step, Report)):
                counts = cleaned is not None and not step.is_uncounted
                standing = standings.of(step, will_count=counts)
                verdict = decide(step, assessment, policy, standing, doubts)
                results.judged.append((step, verdict))
                if counts:
                    standings.count(step, standing, verdict)
                if has_labels:
                    self._grade_by_the_log(step, assessment, policy, results)
                    if verdict.odds != 1:
                        results.odds[step.id] = verdict.odds
            if step.label and isinstance(step, Lesson):
                self._take_label(step, assessment, results)
                if step.late and assessment.ready:  # So late labels alone can end a hold.
                    doubts.is_unfamiliar(step, assessment, policy.terms)

    def _grade_by_the_log(
        self, message: Scored, assessment: Assessment, policy: Policy, results: Results
    ) -> None:
        terms, score = policy.terms_for(message.customer), assessment.score
        if match := policy.matches.get(message.id):
            results.by_the_log[message.id] = match.verdict, score
        elif assessment.ready and message.text != BINARY_TEXT:
            verdict = by_thresholds(score, terms, self.budget.threshold(terms))
            results.by_the_log[message.id] = verdict, score

    def _take_label(self, lesson: Lesson, assessment: Assessment, results: Results) -> None:
        self._keep_budget(lesson, assessment, results)
        if lesson.label == "forget" and lesson.key < PARTY_KEYS:
            self.reports.erase(lesson.key)
        if not lesson.reporter and (variant := self.standings.label(lesson)):
            results.questions += _conflicts(lesson, variant)

    def _keep_budget(self, lesson: Lesson, assessment: Assessment, results: Results) -> None:
        """Only ham that was fairly drawn counts. Other labels tend to be those of mistakes."""
        if lesson.label != "ham" or lesson.unaudit:
            self.budget.remove(lesson.key)
            self.raised_budget.remove(lesson.key)
            return
        if not lesson.late and assessment.ready:
            score = assessment.score
        elif lesson.audit and (graded := lesson.published or results.by_the_log.get(lesson.id)):
            score = graded[1]
        else:
            return
        self.budget.add(lesson.key, score)
        self.raised_budget.add(lesson.key, raised(score, results.odds.get(lesson.id, lesson.odds)))

    def _hear(self, reports: list[Report], policy: Policy, results: Results) -> None:
        cleaned = clean([(report.text or "")[:MAX_LESSON_LENGTH] for report in reports])
        for report, read, signature in zip(reports, cleaned, signatures(cleaned), strict=True):
            links = _hash_of_links(report.text or "", read)
            is_overruled = partial(self._was_labelled_otherwise, report, signature, links)
            question, teaches = self.reports.hear(report, signature, links, is_overruled)
            if question:
                results.reports += 1
                results.questions.append(question)
            if teaches:
                lesson = Lesson(
                    report.text, report.id, label=report.label, key=report.key, late=True
                )
                lesson.parties = party_keys(report.sender, report.recipient, report.reporter)
                lesson.reporter = report.reporter
                self._judge([lesson], policy, results, None, observes=False)
                if report.label == "ham" and (variant := self.standings.variant_of(report)):
                    self.standings.variants.note_ham_report(variant)

    def _was_labelled_otherwise(self, report: Report, signature: Signatures, links: int) -> bool:
        """Return whether the operator gave the other label to a near-copy with the same links.

        This signs the lessons themselves. That is slow, so the lessons that have overruled reports
        before are tried first.
        """
        other, length = HAM if report.label == "spam" else SPAM, len(report.text or "")
        memory = self.model.memory
        for lessons in (filter(None, map(memory.get, self._overruling)), memory):
            likely = [one for one in lessons if one.label == other and len(one.text) < 3 * length]
            agreements = (signatures([one.cleaned for one in likely]) == signature).sum(axis=1)
            for lesson in compress(likely, agreements >= NEAR):
                if _hash_of_links(lesson.text, lesson.cleaned) == links:
                    if lesson.key not in self._overruling:
                        self._overruling.append(lesson.key)
                    return True
        return False


def _is_report(step: Step) -> bool:
    return isinstance(step, Report)


def _late_lessons(steps: Sequence[Step], assessments: Sequence[Assessment]) -> list[int]:
    """Return the places of the operations that learned late labels, after warm-up."""
    return [
        assessment.operation
        for step, assessment in zip(steps, assessments, strict=True)
        if step.late and step.label in ("spam", "ham")
        if assessment.ready and assessment.operation is not None
    ]


def _hash_of_links(text: str, cleaned: str) -> int:
    domains = sorted({link.domain for link in links_in(text, cleaned)})
    return fingerprint(" ".join(domains)) if domains else 0


def _conflicts(lesson: Lesson, variant: Variant) -> list[Question]:
    """Return a question for review if this label disagrees with its variant's other labels."""
    ham, spam = variant.label_counts()
    same, others = (spam, ham) if lesson.label == "spam" else (ham, spam)
    is_disputed = others >= max(same, ESTABLISHED_LABELS) or same == ESTABLISHED_LABELS
    if not (others and is_disputed and (lesson.label == "spam" or lesson.label == "ham")):
        return []
    return [Question("conflict", fingerprint(variant.id), lesson.id, lesson.label, spam, ham)]


class _Doubts:
    """Answers `decide` from the findings of one run."""

    def __init__(self, owner: Filter, found: Findings, results: Results | None) -> None:
        self.threshold, self.raised_threshold = owner.budget.threshold, owner.raised_threshold
        self._hold, self._found, self._results = owner.hold, found, results

    def is_unfamiliar(
        self, message: Scored, assessment: Assessment, terms: Terms, *, is_suspect: bool = False
    ) -> bool:
        """Show the hold a would-be block, and return whether it holds it.

        A message whose own score would not block is no evidence for a hold: it is unlike the
        model's spam in any traffic.
        """
        at, hold = assessment.operation, self._hold
        results = self._results if assessment.score >= terms.spam_threshold else None
        if at is None or (rank := self._found.ranks.item(at)) < 0:
            return False
        if not results and rank > hold.level:
            return False  # It is neither evidence nor held, so its links need no look.
        domains = [one for one in message.targets if is_domain(one)]
        if has_strangers_links(
            message.sender, message.customer, message.text or "", domains, is_suspect=is_suspect
        ):
            return False
        before = hold.level
        if results and (observation := hold.observe(rank, self._found.signatures[at])):
            results.observations.append(observation)
            results.begins_hold |= bool(hold.level) and not before
        return rank <= hold.level

"""Steps in, verdicts out: the model, with all that stands between its scores and a block."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby

from msgspec import Struct, field

from smsfilter.store.entries import WARM_UP, Verdict
from smsfilter.store.lessons import Lesson, Report, Scored, Step, Unlabelled
from smsfilter.store.policy.senders import PARTY_KEYS, party_keys
from smsfilter.store.policy.terms import Policy, Terms
from smsfilter.store.questions import Question
from smsfilter.worker.campaigns.likeness import Findings, Likeness, Reference
from smsfilter.worker.campaigns.reports import Reports, ReportsState
from smsfilter.worker.campaigns.signature import NEAR, Signatures, signatures
from smsfilter.worker.model.model import MAX_LESSON_LENGTH, Assessment, Model
from smsfilter.worker.model.parameters import HAM, SPAM
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.budget import Budget
from smsfilter.worker.policy.hold import Hold
from smsfilter.worker.policy.verdicts import decide

TEMPLATE_LABELS = 3  # With this many on its near-copies, a text is a template.


class Results(Struct):
    """What some steps gave."""

    judged: list[tuple[Step, Verdict]] = field(default_factory=list)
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
    ) -> None:
        self.model, self._reference = model, reference
        self.budget, self.hold = Budget(ham_scores), Hold()
        self._overruling: deque[int] = deque(maxlen=200)  # The keys of some lessons.
        self.reports = Reports(reports or ReportsState())

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.model, self._reference)

    def warm_up(self) -> None:
        """Load or compile the kernels now, and not when the first message waits for them."""
        self.likeness.follow(self.model.take([])[1])
        self.model.warm_up()
        Hold().observe(0, signatures([""])[0][0])

    def take(
        self,
        steps: Sequence[Step],
        policy: Policy,
        results: Results | None = None,
        *,
        cleaned: Mapping[str, str] | None = None,
        observes: bool = True,
    ) -> Results:
        """Take steps in order. Without `observes`, another worker has told the hold of them."""
        results = results or Results()
        has_reports = Report in {*map(type, steps)}
        for is_reports, run in (
            groupby(steps, _is_report) if has_reports else [(False, iter(steps))]
        ):
            if is_reports:
                self._hear([step for step in run if isinstance(step, Report)], policy, results)
            else:
                self._judge([*run], policy, results, cleaned, observes)
        return results

    def try_out(self, messages: Sequence[Unlabelled], policy: Policy) -> list[Verdict]:
        """Return the verdicts that these would get now, and change nothing."""
        return self.take(messages, policy, observes=False).verdicts

    def _judge(
        self,
        steps: Sequence[Step],
        policy: Policy,
        results: Results,
        cleaned: Mapping[str, str] | None,
        observes: bool,
    ) -> None:
        likeness = self.likeness  # Before the model changes.
        assessments, run = self.model.take(steps, cleaned)
        doubts = _Doubts(self, likeness.follow(run), results if observes else None)
        for step, assessment in zip(steps, assessments, strict=True):
            if not (step.late or isinstance(step, Report)):
                results.judged.append((step, decide(step, assessment, policy, doubts)))
            if step.label and isinstance(step, Lesson):
                self._keep_budget(step, assessment, results)
                if step.label == "forget" and step.key < PARTY_KEYS:
                    self.reports.erase(step.key)
                results.questions += doubts.conflicts(step, assessment)
                if (
                    step.late
                    and assessment.ready
                    and assessment.score >= policy.terms.spam_threshold
                ):
                    doubts.is_unfamiliar(assessment)  # So that late labels alone can end a hold.

    def _keep_budget(self, lesson: Lesson, assessment: Assessment, results: Results) -> None:
        """Only ham that was fairly drawn counts. Other labels tend to be those of mistakes."""
        if lesson.label != "ham" or lesson.unaudit:
            self.budget.remove(lesson.key)
        elif not lesson.late and assessment.ready:
            self.budget.add(lesson.key, assessment.score)
        elif lesson.audit and lesson.published:
            self.budget.add(lesson.key, lesson.published[1])
        elif lesson.audit and lesson.late:
            for _, verdict in results.judged:
                if verdict.id == lesson.id and verdict.reason != WARM_UP:
                    self.budget.add(lesson.key, verdict.score)

    def _hear(self, reports: list[Report], policy: Policy, results: Results) -> None:
        found, contacts = signatures(clean([(r.text or "")[:MAX_LESSON_LENGTH] for r in reports]))
        for report, signature, host in zip(reports, found, contacts[:, 0].tolist(), strict=True):
            is_overruled = partial(self._was_labelled_otherwise, report, signature, host)
            question, teaches = self.reports.hear(report, signature, host, is_overruled)
            if question:
                results.reports += 1
                results.questions.append(question)
            if teaches:
                lesson = Lesson(
                    report.text, report.id, label=report.label, key=report.key, late=True
                )
                lesson.parties = party_keys(report.sender, report.recipient, report.reporter)
                self._judge([lesson], policy, results, None, observes=False)

    def _was_labelled_otherwise(self, report: Report, signature: Signatures, hosts: int) -> bool:
        """Return whether the operator gave the other label to a near-copy with the same link hosts.

        Votes can miss a loose copy, so this signs the lessons themselves. That is slow, so the
        lessons that have overruled reports before are tried first.
        """
        other, length = HAM if report.label == "spam" else SPAM, len(report.text or "")
        memory = self.model.memory
        for lessons in (filter(None, map(memory.get, self._overruling)), memory):
            likely = [one for one in lessons if one.label == other and len(one.text) < 3 * length]
            found, contacts = signatures([lesson.cleaned for lesson in likely])
            is_copy = ((found == signature).sum(axis=1) >= NEAR) & (contacts[:, 0] == hosts)
            if is_copy.any():
                if (key := likely[is_copy.argmax()].key) not in self._overruling:
                    self._overruling.append(key)
                return True
        return False


def _is_report(step: Step) -> bool:
    return isinstance(step, Report)


class _Doubts:
    """Answers `decide` from the findings of one run."""

    def __init__(self, owner: Filter, found: Findings, results: Results | None) -> None:
        self._owner, self._budget, self._hold = owner, owner.budget, owner.hold
        self._found, self._results = found, results

    def threshold(self, terms: Terms) -> float:
        return self._budget.threshold(terms)

    def is_unfamiliar(self, assessment: Assessment) -> bool:
        """Show the hold a would-be block, and return whether it holds it."""
        at, hold, results = assessment.operation, self._hold, self._results
        if at is None or (rank := self._found.ranks.item(at)) < 0:
            return False
        before = hold.level
        if results and (observation := hold.observe(rank, self._found.signatures[at])):
            results.observations.append(observation)
            results.begins_hold |= bool(hold.level) and not before
        return rank <= hold.level

    def is_established(self, message: Scored, assessment: Assessment) -> bool:
        """By its labels; or by its long run, unless it is being labelled or reported as spam."""
        at, found = assessment.operation or 0, self._found
        ham, spam = found.votes[at].tolist()
        if found.has_spam_number[at] or (spam and spam >= ham):
            return False
        if ham >= TEMPLATE_LABELS or (ham and message.is_established):
            return True
        if not message.is_established:
            return False
        _, senders_ham, senders_spam = (
            found.senders[at].tolist() if len(found.senders) else (0, 0, 0)
        )
        if senders_spam > senders_ham:
            return False
        return not self._owner.reports.has_spam_report(found.signatures[at])

    def conflicts(self, lesson: Lesson, assessment: Assessment) -> list[Question]:
        """Ask about a label that a template's others outvote, or that makes such a template."""
        at, is_spam = assessment.operation, lesson.label == "spam"
        if at is None or not (others := self._found.votes.item(at, HAM if is_spam else SPAM)):
            return []
        same = self._found.votes.item(at, SPAM if is_spam else HAM) + 1
        if not (others >= max(same, TEMPLATE_LABELS) or same == TEMPLATE_LABELS):
            return []
        about = int(self._found.signatures[at].view("<u8")[0]) >> 1
        if is_spam:
            return [Question("conflict", about, lesson.id, "spam", spam=same, ham=others)]
        return [Question("conflict", about, lesson.id, "ham", spam=others, ham=same)]

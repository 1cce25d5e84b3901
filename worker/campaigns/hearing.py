"""Turn subscribers' reports into questions for review, and into lessons."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress

from smsfilter.store.learning.lessons import Lesson, Report
from smsfilter.store.learning.questions import Question
from smsfilter.store.messages.records import fingerprint
from smsfilter.store.policy.senders import party_keys
from smsfilter.worker.campaigns.near_copies import are_near
from smsfilter.worker.campaigns.reports import Reports
from smsfilter.worker.campaigns.signature import Signatures, signatures
from smsfilter.worker.model.memory import Memory
from smsfilter.worker.model.model import MAX_LESSON_LENGTH
from smsfilter.worker.model.stages.parameters import HAM, SPAM
from smsfilter.worker.model.text.links import links_in
from smsfilter.worker.model.text.triage import clean


class Hearing:
    """Decides whether each subscriber's report goes to review or is taught to the model.

    It compares the report with earlier reports on the same text, and with the operator's labels.
    """

    def __init__(self, reports: Reports, memory: Memory) -> None:
        self._reports, self._memory = reports, memory
        # A subscriber's report is not taught if the model has learned nearly the same text with the
        # opposite label. `_overruling` has the keys of the lessons that recently stopped a report
        # in this way. They are searched first, because more reports on the same text are likely.
        self._overruling: deque[int] = deque(maxlen=200)

    def hear(
        self, reports: Sequence[Report]
    ) -> Iterator[tuple[Report, Question | None, Lesson | None]]:
        """Yield each report with its question for review and its lesson. Either may be None.

        The caller must have the model learn each lesson before it takes the next item, because the
        next report is checked against the lessons learned so far.
        """
        cleaned = clean([(report.text or "")[:MAX_LESSON_LENGTH] for report in reports])
        for report, read, signature in zip(reports, cleaned, signatures(cleaned), strict=True):
            links = _hash_of_links(report.text or "", read)
            is_overruled = partial(self._was_labelled_otherwise, report, signature, links)
            question, teaches = self._reports.hear(report, signature, links, is_overruled)
            yield report, question, _lesson_of(report) if teaches else None

    def _was_labelled_otherwise(self, report: Report, signature: Signatures, links: int) -> bool:
        """Return whether a near-copy of the reported text was taught with the opposite label.

        Only a near-copy that links to the same domains counts. Searching all the lessons is slow,
        since their signatures must be computed. So the lessons that contradicted earlier reports
        are searched first.
        """
        other, length = HAM if report.label == "spam" else SPAM, len(report.text or "")
        for lessons in (filter(None, map(self._memory.get, self._overruling)), self._memory):
            likely = [one for one in lessons if one.label == other and len(one.text) < 3 * length]
            is_near = are_near(signatures([one.cleaned for one in likely]), signature)
            for lesson in compress(likely, is_near):
                if _hash_of_links(lesson.text, lesson.cleaned) == links:
                    if lesson.key not in self._overruling:
                        self._overruling.append(lesson.key)
                    return True
        return False


def _lesson_of(report: Report) -> Lesson:
    lesson = Lesson(report.text, report.id, label=report.label, key=report.key, late=True)
    lesson.parties = party_keys(report.sender, report.recipient, report.reporter)
    lesson.reporter = report.reporter
    return lesson


def _hash_of_links(text: str, cleaned: str) -> int:
    domains = sorted({link.domain for link in links_in(text, cleaned)})
    return fingerprint(" ".join(domains)) if domains else 0

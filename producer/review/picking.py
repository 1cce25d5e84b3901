"""Choose which messages review asks a person to label, and count how much review work is left."""

import random
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from smsfilter.producer.review.audits import FIRST_AUDITS, audits_left, draw_audits
from smsfilter.producer.review.candidates import Candidate, readable
from smsfilter.producer.review.outlook import Outlook, Progress
from smsfilter.producer.review.variant_questions import (
    WORTH_ASKING,
    VariantQuestion,
    variant_questions,
    why_asked,
)
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.learning.questions import read_doubtful, read_fresh_scores, read_questions
from smsfilter.store.messages.entries import UNFAMILIAR, WARM_UP_LESSONS, entry_order
from smsfilter.store.messages.records import newest_ids, read_records
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import RECENT_MS, traffic_now_ms
from smsfilter.store.variants.stored import ruling_of

_PAGE, _LOOKED_AT_FOR_A_HOLD = 200, 2000
# These constants set how many ordinary questions are asked for each audit (a message drawn at
# random to measure quality). The second, lower number applies until there are enough audits for a
# first estimate of quality.
_QUESTIONS_AN_AUDIT, _QUESTIONS_A_FIRST_AUDIT = 9, 2
# A "single" is a message with an uncertain score that is in no campaign. Labelling one single
# teaches the model, and so prevents some wrong verdicts on other singles. `_SINGLES_SHARE` is the
# assumed fraction that it prevents. With this estimate, review can rank singles and variants in one
# list, by the wrong verdicts that an answer prevents.
_SINGLES_SHARE = 0.1
_LIKELY_SPAM = 0.5


class _Scored(NamedTuple):
    """A possible review question, with the model's latest score for the question's message.

    `variant` is None if the message is in no campaign.
    """

    score: float
    candidate: Candidate
    variant: VariantQuestion | None = None

    @property
    def was_held(self) -> bool:
        reason = self.variant.variant.reason if self.variant else self.candidate.record.reason
        return reason == UNFAMILIAR


class Review:
    """The ordered list of review questions at one moment, with at most one question per variant.

    Suspicious campaigns come first, and then conflicting labels and subscribers' reports. Other
    variants, and messages in no campaign, follow in order of how many wrong verdicts an answer may
    prevent. Questions that are not worth a person's time come last.
    """

    def __init__(self, store: Store, skip: Container[str] = ()) -> None:
        """Read and rank the review questions, leaving out messages whose ids are in `skip`."""
        self._store, self._skip, self._metrics = store, skip, read_metrics(store)
        self._scored = _read_scored(store, skip)
        self._questions = [*_once_each(self._in_order())]
        is_early = bool(audits_left(self._metrics))
        self._questions_an_audit = _QUESTIONS_A_FIRST_AUDIT if is_early else _QUESTIONS_AN_AUDIT

    def pick(self, count: int, rng: random.Random) -> list[Candidate]:
        """Return the first `count` review questions, with some audits mixed in.

        An audit is a message that is drawn at random, to measure the quality of all the traffic.
        """
        picked: dict[str, Candidate] = {}
        for question in self._with_audits(rng):
            if question.why:
                # If this message was already picked as an audit, drop the audit and keep this
                # question. An audit labels only one message, while this question may be about the
                # message's whole variant.
                picked.pop(question.id, None)
            picked.setdefault(question.id, question)
            if len(picked) == count:
                break
        return [*picked.values()]

    def next_one(self, rng: random.Random) -> Candidate | None:
        """Return the next review question to ask, or None if there is none.

        This is usually the top-ranked question, but sometimes an audit: a message drawn at random.
        """
        first = next(self._with_audits(rng), None)
        if first and not rng.randrange(self._questions_an_audit + 1):
            audit = next(draw_audits(self._store, self._metrics, rng, self._skip), first)
            return audit._replace(matters=first.matters)
        return first

    def about(self, message_id: str) -> Candidate | None:
        """Return the review question about the message with this id, or None if there is none."""
        return next((one for one in self._questions if one.id == message_id), None)

    def outlook(self) -> Outlook:
        """Count the review questions and audits that are left, and report progress so far."""
        metrics, mattering = self._metrics, [one for one in self._questions if one.matters]
        questions, left, progress = len(mattering), audits_left(metrics), []
        if not metrics.ready:
            lessons = {"spam": metrics.spam_lessons, "ham": metrics.ham_lessons}
            progress += [
                Progress(
                    f"Warming up, {label} labels", min(count, WARM_UP_LESSONS), WARM_UP_LESSONS
                )
                for label, count in lessons.items()
            ]
            questions = min(questions, sum(one.total - one.done for one in progress))
        if metrics.holding and (held := len(self._held_ids())):
            settled = held - sum(map(self._keeps_the_hold, filter(_is_open, self._scored)))
            progress.append(Progress("Holding back, held texts settled", settled, held))
        if left:
            progress.append(Progress("First audits", FIRST_AUDITS - left, FIRST_AUDITS))
            audits = draw_audits(self._store, metrics, random.Random(0), self._skip)
            left = len([*islice(audits, left)])
        return Outlook(questions, round(sum(one.at_stake for one in mattering)), left, progress)

    def _with_audits(self, rng: random.Random) -> Iterator[Candidate]:
        """Yield all review questions in order, with audits (randomly drawn messages) mixed in.

        Questions that are worth a person's time come first. Next come any audits that are still
        needed for a first estimate of quality, and then the remaining questions.
        """
        audits = draw_audits(self._store, self._metrics, rng, self._skip)

        def mixed(*, matters: bool) -> Iterator[Candidate]:
            for question in (one for one in self._questions if one.matters == matters):
                yield question
                if not rng.randrange(self._questions_an_audit):
                    yield from (audit._replace(matters=matters) for audit in islice(audits, 1))

        yield from mixed(matters=True)
        yield from (
            one._replace(matters=True) for one in islice(audits, audits_left(self._metrics))
        )
        yield from mixed(matters=False)
        yield from audits

    def _in_order(self) -> Iterator[Candidate]:
        urgent = (one for one in self._scored if one.variant and one.variant.is_urgent)
        yield from (self._asked(one, True) for one in urgent)
        yield from _raised(self._store, self._skip)

        variants = [one for one in self._scored if one.variant and _is_open(one)]
        singles = [one for one in self._scored if not one.variant and _is_open(one)]
        if not self._metrics.ready:
            yield from (self._asked(one, True) for one in self._for_warm_up(variants + singles))
            return
        singles.sort(key=lambda one: abs(one.score - 0.5))
        stake = self._stake_of_singles(singles)
        ranked = [(one.variant.stake, one.variant.matters, one) for one in variants if one.variant]
        ranked += [(stake / n, stake / n >= WORTH_ASKING, one) for n, one in enumerate(singles, 1)]
        for _, matters, one in sorted(ranked, key=itemgetter(0), reverse=True):
            yield self._asked(one, matters or self._keeps_the_hold(one))

    def _held_ids(self) -> set[str]:
        """Return the ids of the variants and the lone messages that a hold has affected.

        A hold gives a message `unsure` instead of `spam`, because the message is unfamiliar to the
        model. A lone message is one that is in no campaign.
        """
        held = (one for one in self._scored if one.was_held)
        ids = {one.variant.variant.id if one.variant else one.candidate.id for one in held}
        return ids | _lately_held(self._store)

    def _keeps_the_hold(self, one: _Scored) -> bool:
        """Return whether this question's message is one of the reasons why a hold is still on.

        That is so if the hold made the message `unsure`, and its latest score is still 0.5 or more.
        """
        return bool(self._metrics.holding) and one.was_held and one.score >= _LIKELY_SPAM

    def _for_warm_up(self, found: list[_Scored]) -> list[_Scored]:
        """Sort review questions for a model that does not yet have enough spam and ham labels.

        If the model has fewer spam labels than ham labels, the likeliest spam comes first, and
        otherwise the likeliest ham. If scores are equal, the longer text is taken as likelier spam.
        Imitations of other variants come last, whatever their scores.
        """
        sign = 1 if self._metrics.spam_lessons < self._metrics.ham_lessons else -1

        def promise(one: _Scored) -> tuple[bool, float, int]:
            is_imitation = bool(one.variant and one.variant.variant.imitates)
            return not is_imitation, sign * one.score, sign * len(one.candidate.record.text or "")

        return sorted(found, key=promise, reverse=True)

    def _stake_of_singles(self, singles: list[_Scored]) -> float:
        """Estimate how many wrong verdicts an hour a label on one uncertain message prevents.

        `singles` are the messages with uncertain scores that are in no campaign. The estimate is
        for a label on one of them.
        """
        since = traffic_now_ms(self._store) - RECENT_MS
        recent = (one.score for one in singles if one.candidate.record.time_ms > since)
        return _SINGLES_SHARE * sum(min(score, 1 - score) for score in recent)

    def _asked(self, one: _Scored, matters: bool) -> Candidate:
        """Turn a ranked review question into the `Candidate` that is shown to a person.

        For a question about a variant, add the variant's id, the number of messages that the answer
        would decide in the next hour, and the reason for asking.
        """
        if not one.variant:
            return one.candidate._replace(matters=matters)
        variant = one.variant.variant
        one.candidate.record.variant = variant.id
        return one.candidate._replace(
            why=why_asked(one.variant),
            campaign=variant.campaign,
            variant=variant.id,
            matters=matters,
            at_stake=round(one.variant.traffic, 1),
        )


def _read_scored(store: Store, skip: Container[str]) -> list[_Scored]:
    """Return the possible review questions, each with its message's latest score.

    Questions about variants come first, and then those about messages in no campaign.
    """
    fresh = read_fresh_scores(store)
    by_example = {one.variant.example_id or "": one for one in variant_questions(store, fresh)}
    variants = [
        _Scored(by_example[name].score, Candidate(name, record), by_example[name])
        for name, record in readable(store, [*by_example], skip)
    ]
    singles = [
        _Scored(fresh.get(name, record.score or 0), Candidate(name, record))
        for name, record in readable(store, read_doubtful(store), skip)
    ]
    return variants + singles


def _lately_held(store: Store) -> set[str]:
    """Return the ids of the variants whose recent messages were made `unsure` by a hold.

    Variants that have had a ruling since then are included.
    """
    records = read_records(store, newest_ids(store, count=_LOOKED_AT_FOR_A_HOLD))
    return {one.variant for one in records if one and one.variant and one.reason == UNFAMILIAR}


def _is_open(one: _Scored) -> bool:
    """Return whether a review question still needs an answer.

    It does if its message has no label, or if its variant brought a new link domain or phone number
    into the campaign.
    """
    has_new_target = bool(one.variant and one.variant.variant.has_new_target)
    return has_new_target or not one.candidate.record.label


def _once_each(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    seen: set[str | None] = set()
    for candidate in candidates:
        names = {candidate.id, candidate.record.variant} - {None}
        if seen.isdisjoint(names):
            seen |= names
            yield candidate


def _raised(store: Store, skip: Container[str]) -> Iterator[Candidate]:
    """Yield the unanswered review questions that come from conflicting labels or from reports.

    Questions about conflicting labels come before those about subscribers' reports. Within each
    group, the question with the most labels or reports comes first.
    """
    questions = sorted(read_questions(store), key=lambda q: (q.kind != "conflict", -q.spam - q.ham))
    open_ones = [question for question in questions if question.id and question.id not in skip]
    for start in range(0, len(open_ones), _PAGE):
        page = open_ones[start : start + _PAGE]
        records = read_records(store, [question.id or "" for question in page])
        for question, record in zip(page, records, strict=True):
            if (
                record
                and record.text
                and record.label == question.label
                and not record.is_confirmed
            ):
                ruling = ruling_of(store, record.variant)
                # Skip a question about reports or conflicting labels if the message's variant has a
                # ruling that settles it. A ruling does so if it agrees with the majority of the
                # reports or labels. It also does so if it was made after the message arrived, even
                # if it disagrees with them.
                if (
                    ruling
                    and ruling.label
                    and (
                        ruling.label == ("spam" if question.spam > question.ham else "ham")
                        or entry_order(ruling.order) > entry_order(record.entry)
                    )
                ):
                    continue
                candidate = Candidate(
                    question.id or "", record, why=question.describe(), matters=True
                )
                if question.kind == "report":
                    candidate = candidate._replace(campaign=record.campaign, variant=record.variant)
                yield candidate

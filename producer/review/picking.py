"""Choose what to ask a person, the most useful question first."""

import random
from collections.abc import Container, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from smsfilter.producer.review.labelling import labels_for
from smsfilter.producer.review.variant_questions import (
    VariantQuestion,
    variant_questions,
    why_asked,
)
from smsfilter.store.learning.questions import read_doubtful, read_fresh_scores, read_questions
from smsfilter.store.messages.entries import BINARY_TEXT, WARM_UP_LESSONS, entry_order
from smsfilter.store.messages.message import Label, Message
from smsfilter.store.messages.records import Record, newest_ids, read_records
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import RECENT_MS, traffic_now_ms
from smsfilter.store.variants.stored import ruling_of

_RECENT = 10_000  # Audits are drawn from this many of the newest messages.
_PAGE = 200
_QUESTIONS_AN_AUDIT = 9
# Doubtful one-off texts count together, as if they were a campaign. An answer about one of them
# settles none of the others, but what it teaches puts about this share of them right.
_SINGLES_SHARE = 0.1


class Candidate(NamedTuple):
    """A message to ask a person about."""

    id: str
    record: Record
    audit: bool = False
    # Messages drawn just before this one, which had a label already. They count as audited along
    # with it: to pass over them would hide the mistakes that were reported.
    drawn_before: tuple[str, ...] = ()
    why: str | None = None
    campaign: str | None = None  # With a campaign, the answer is a ruling
    variant: str | None = None  # on this variant of it.

    def labelled(self, store: Store, label: Label) -> list[Message]:
        return labels_for(store, self.id, label, self.audit, self.drawn_before, bool(self.campaign))


def pick(
    store: Store, count: int, rng: random.Random, skip: Container[str] = ()
) -> list[Candidate]:
    """Return up to `count` questions, no two about one variant.

    Suspicious campaigns come first; then conflicts and reports; then variants and single
    messages, by the traffic at stake. A few audits are put in among them.
    """
    asked = [*islice(_once_each(_in_order(store, skip)), count)]
    wanted = max(1, len(asked) // _QUESTIONS_AN_AUDIT) if asked else count
    audits = _audits(store, wanted, rng, skip)[: count - bool(asked)]
    drawn = {audit.id for audit in audits}
    asked = [one for one in asked if one.id not in drawn or one.why][: count - len(audits)]
    for audit in (audit for audit in audits if audit.id not in {one.id for one in asked}):
        asked.insert(rng.randint(min(1, len(asked)), len(asked)), audit)
    return asked


def _once_each(candidates: Iterator[Candidate]) -> Iterator[Candidate]:
    seen: set[str | None] = set()
    for candidate in candidates:
        names = {candidate.id, candidate.record.variant} - {None}
        if seen.isdisjoint(names):
            seen |= names
            yield candidate


def _in_order(store: Store, skip: Container[str]) -> Iterator[Candidate]:
    fresh = read_fresh_scores(store)
    questions = variant_questions(store, fresh)
    by_example = {one.variant.example_id or "": one for one in questions}
    readable = _readable(store, [*by_example], skip)
    variants = [(by_example[name], Candidate(name, record)) for name, record in readable]
    yield from (_about(store, *pair) for pair in variants if pair[0].is_urgent)
    yield from _raised(store, skip)

    singles = [
        (fresh.get(name, record.score or 0), Candidate(name, record))
        for name, record in _readable(store, read_doubtful(store), skip)
        if not record.label
    ]
    ranked: list[tuple[Any, VariantQuestion | None, Candidate]]
    variants = [(q, c) for q, c in variants if not c.record.label or q.variant.has_new_target]
    if lacking := _lacking(store):
        # With no spam yet to go by, a long text is the best guess.
        sign = 1 if lacking == "spam" else -1
        scored = [(q.score, q, c) for q, c in variants] + [(s, None, c) for s, c in singles]
        ranked = [
            (
                (
                    not (q and q.variant.imitates),
                    sign * score,
                    sign * len(c.record.text or ""),
                ),
                q,
                c,
            )
            for score, q, c in scored
        ]
    else:
        singles.sort(key=lambda pair: abs(pair[0] - 0.5))
        stake = _singles_stake(store, singles)
        ranked = [(q.stake, q, c) for q, c in variants]
        ranked += [(stake / rank, None, c) for rank, (_, c) in enumerate(singles, 1)]
    for _, question, candidate in sorted(ranked, key=itemgetter(0), reverse=True):
        yield _about(store, question, candidate) if question else candidate


def _singles_stake(store: Store, singles: list[tuple[float, Candidate]]) -> float:
    """Return how many wrong verdicts an hour an answer about a one-off text may put right."""
    since = traffic_now_ms(store) - RECENT_MS
    doubts = (min(score, 1 - score) for score, one in singles if one.record.time_ms > since)
    return _SINGLES_SHARE * sum(doubts)


def _about(store: Store, question: VariantQuestion, example: Candidate) -> Candidate:
    variant = question.variant
    example.record.variant, why = variant.id, why_asked(store, question)
    return example._replace(why=why, campaign=variant.campaign, variant=variant.id)


def _lacking(store: Store) -> Label | None:
    """Return the class that keeps the model warming up, if one does."""
    found: Any = store.redis.hmget(store.keys.metrics, ["spam_lessons", "ham_lessons"])
    spam, ham = (int(lessons or 0) for lessons in found)
    return None if min(spam, ham) >= WARM_UP_LESSONS else "spam" if spam < ham else "ham"


def _raised(store: Store, skip: Container[str]) -> Iterator[Candidate]:
    """Yield the conflicts, and then the texts with the most reporters."""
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
                # A ruling answers for the messages before it. Reports on later ones question it.
                if (
                    ruling
                    and ruling.label
                    and (
                        ruling.label == ("spam" if question.spam > question.ham else "ham")
                        or entry_order(ruling.order) > entry_order(record.entry)
                    )
                ):
                    continue
                candidate = Candidate(question.id or "", record, why=question.describe())
                if question.kind == "report":
                    candidate = candidate._replace(campaign=record.campaign, variant=record.variant)
                yield candidate


def _audits(store: Store, count: int, rng: random.Random, skip: Container[str]) -> list[Candidate]:
    """Draw messages at random, whatever their campaigns: anything else would bias the figures."""
    recent, audits, passed = newest_ids(store, count=_RECENT), list[Candidate](), list[str]()
    drawn = rng.sample(recent, min(len(recent), max(1000, 10 * count)))
    for start in range(0, len(drawn), _PAGE):
        for name, record in _readable(store, drawn[start : start + _PAGE], skip):
            if len(audits) == count:
                return audits
            if record.label is None:
                audits.append(Candidate(name, record, True, tuple(passed)))
                passed.clear()
            elif not record.audit:
                passed.append(name)
    return audits


def _readable(store: Store, ids: list[str], skip: Container[str]) -> list[tuple[str, Record]]:
    """A skipped message that has a label by now is not asked about, so it can still be drawn."""
    ids = list(dict.fromkeys(ids))
    records = zip(ids, read_records(store, ids), strict=True)
    return [
        (name, record)
        for name, record in records
        if record and record.text not in (None, BINARY_TEXT) and record.verdict
        if record.label or name not in skip
    ]

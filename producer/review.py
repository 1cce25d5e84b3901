"""Choose what to ask a person, the most useful question first."""

import random
from collections.abc import Container, Iterator
from itertools import islice
from typing import Any, NamedTuple

from smsfilter.producer.answering import labels_for
from smsfilter.store.campaigns import Campaign, doubtful_ids, read_campaigns
from smsfilter.store.connection import Store
from smsfilter.store.entries import BINARY_TEXT, WARM_UP_LESSONS
from smsfilter.store.message import Label, Message
from smsfilter.store.policy.stored import read_rulings
from smsfilter.store.questions import CAMPAIGNS_TO_RANK, read_fresh_scores, read_questions
from smsfilter.store.records import Record, newest_ids, read_records

_RECENT = 10_000  # Audits are drawn from this many of the newest messages.
_PAGE = 200
_QUESTIONS_AN_AUDIT = 9
_LEAST_DOUBT = 0.03  # Even the lowest score may be wrong about a whole campaign.
_IF_BLOCKED = 0.3  # What is being blocked is most likely spam, but a mistake there is dear.
_SEVERAL_SENDERS = 3


class Candidate(NamedTuple):
    """A message to ask a person about."""

    id: str
    record: Record
    audit: bool = False
    # Messages drawn just before this one, which had a label already. They count as audited along
    # with it: to pass over them would hide the mistakes that were reported.
    drawn_before: tuple[str, ...] = ()
    why: str | None = None
    campaign: str | None = None  # The answer is a ruling on this one.

    def labelled(self, store: Store, label: Label) -> list[Message]:
        return labels_for(store, self.id, label, self.audit, self.drawn_before, bool(self.campaign))


def pick(
    store: Store, count: int, rng: random.Random, skip: Container[str] = ()
) -> list[Candidate]:
    """Return up to `count` questions, no two about one campaign.

    Suspicious campaigns come first; then conflicts and reports; then campaigns, by the traffic at
    stake; then the least certain single messages. A few audits are put in among them.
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
        names = {candidate.id, candidate.record.campaign} - {None}
        if seen.isdisjoint(names):
            seen |= names
            yield candidate


def _in_order(store: Store, skip: Container[str]) -> Iterator[Candidate]:
    campaigns = read_campaigns(store, doubtful_ids(store, CAMPAIGNS_TO_RANK))
    fresh = read_fresh_scores(store)
    yield from _rulings(store, [one for one in campaigns if one.suspicious], skip)
    yield from _raised(store, skip)

    def stake(campaign: Campaign) -> float:
        """The messages to come, by how likely their verdicts are to be wrong."""
        score = fresh.get(campaign.example_id or "", campaign.score)
        if_delivered = (score**2 + _LEAST_DOUBT) * (1 + (campaign.senders >= _SEVERAL_SENDERS))
        weight = (1 - campaign.blocked) * if_delivered + campaign.blocked * _IF_BLOCKED
        return weight * campaign.at_stake

    listed: Any = store.redis.lrange(store.keys.unsure, 0, -1)
    singles = _readable(store, [name.decode() for name in listed], skip)
    scored = [
        (fresh.get(name, r.score or 0), Candidate(name, r)) for name, r in singles if not r.label
    ]
    ruled = _rulings(store, sorted(campaigns, key=stake, reverse=True), skip)
    if lacking := _lacking(store):
        scores = {one.id: fresh.get(one.example_id or "", one.score) for one in campaigns}
        scored = [(scores[one.campaign or ""], one) for one in ruled] + scored
        # With no spam yet to go by, a long text is the best guess.
        scored.sort(
            key=lambda pair: (pair[0], len(pair[1].record.text or "")), reverse=lacking == "spam"
        )
    else:
        yield from ruled
        scored.sort(key=lambda pair: abs(pair[0] - 0.5))
    yield from (candidate for _, candidate in scored)


def _lacking(store: Store) -> Label | None:
    """Return the class that keeps the model warming up, if one does."""
    found: Any = store.redis.hmget(store.keys.metrics, ["spam_lessons", "ham_lessons"])
    spam, ham = (int(lessons or 0) for lessons in found)
    return None if min(spam, ham) >= WARM_UP_LESSONS else "spam" if spam < ham else "ham"


def _rulings(store: Store, campaigns: list[Campaign], skip: Container[str]) -> Iterator[Candidate]:
    by_example = {one.example_id: one for one in campaigns if one.example_id and not one.ruling}
    for name, record in _readable(store, [*by_example], skip):
        if not record.label or by_example[name].suspicious:
            record.campaign = by_example[name].id
            yield Candidate(name, record, why=by_example[name].describe(), campaign=record.campaign)


def _raised(store: Store, skip: Container[str]) -> Iterator[Candidate]:
    """Yield the conflicts, and then the texts with the most reporters."""
    questions = sorted(read_questions(store), key=lambda q: (q.kind != "conflict", -q.spam - q.ham))
    open_ones = [question for question in questions if question.id and question.id not in skip]
    for start in range(0, len(open_ones), _PAGE):
        page = open_ones[start : start + _PAGE]
        records = read_records(store, [question.id or "" for question in page])
        rulings = read_rulings(store, [(record and record.campaign) or "" for record in records])
        for question, record, ruling in zip(page, records, rulings, strict=True):
            if record and record.text and record.label == question.label:
                campaign = record.campaign if question.kind == "report" else None
                if not (record.is_confirmed or ruling):
                    yield Candidate(
                        question.id or "", record, why=question.describe(), campaign=campaign
                    )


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

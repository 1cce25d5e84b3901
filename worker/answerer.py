"""Answer probes, which are questions for the model, such as a request to explain a score.

A worker answers probes between its batches. A command that has loaded the model itself uses the
same code.
"""

import heapq
from collections.abc import Generator, Iterator
from contextlib import suppress
from operator import attrgetter

from msgspec import DecodeError, json
from redis.exceptions import ResponseError

from smsfilter.store.messages.records import newest_ids, read_records
from smsfilter.store.processes import probes
from smsfilter.store.processes.probes import Envelope, KeptLesson, Probe
from smsfilter.store.processes.workers import Presence
from smsfilter.store.server.connection import Store
from smsfilter.worker.chores import Chore
from smsfilter.worker.current import describe
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.ingest.rulings import as_screened
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.preview import Previewer, changed_rulebook
from smsfilter.worker.policy.trial import try_message

# While messages are arriving, probes get at most this share of a worker's time.
_SHARE_OF_TIME = 0.2
_RECENT, _PAGE, _LESSONS = 10_000, 250, 2000

# `Work` is a generator that computes the answer to one probe. It yields after each page of records,
# so that the worker can process messages in between, and returns the answer.
Work = Generator[None, None, object]


class Answerer:
    """Answers probes for a worker, one at a time, in short turns between the worker's batches."""

    def __init__(self, store: Store, presence: Presence) -> None:
        self._store, self._presence = store, presence
        self._chore = Chore()

    @property
    def has_work(self) -> bool:
        return self._chore.has_job

    def take_turn(self, pipeline: Pipeline, *, is_idle: bool) -> None:
        if not (is_idle or self._chore.is_due(_SHARE_OF_TIME)):
            return
        if not self.has_work and (sent := self._presence.next_probe()):
            # Ignore a probe that cannot be decoded, as when another version of smsfilter sent it.
            with suppress(DecodeError):
                self._chore.start(self._answer(json.decode(sent, type=Envelope), pipeline))
        self._chore.take_turn()

    def _answer(self, envelope: Envelope, pipeline: Pipeline) -> Iterator[None]:
        pipeline.settle()
        spam_filter = pipeline.reader.replica.filter
        answer = yield from work_on(envelope.probe, self._store, spam_filter, pipeline.policies)
        # Ignore an error from publishing the answer, since a Redis ACL may forbid publishing.
        with suppress(ResponseError):
            self._store.redis.publish(envelope.reply_to, json.encode(answer))


def answer_now(probe: Probe, store: Store, spam_filter: Filter, policies: PolicyReader) -> bytes:
    work = work_on(probe, store, spam_filter, policies)
    try:
        while True:
            next(work)
    except StopIteration as end:
        return json.encode(end.value)


def work_on(probe: Probe, store: Store, spam_filter: Filter, policies: PolicyReader) -> Work:
    policies.refresh(spam_filter)
    match probe:
        case probes.Explain(message):
            return try_message(
                message, spam_filter, policies.rulebook, policies.campaigns, policies.now_ms
            )
        case probes.FindVariant(message_id):
            [record], standings = read_records(store, [message_id]), spam_filter.standings
            if not (record and record.text):
                return None
            found = standings.variant_of(as_screened(message_id, record, policies, standings))
            return standings.variants.by_id.get(record.variant or "", found)
        case probes.Describe():
            return describe(spam_filter.model)
        case probes.ListLessons(after, parties):
            return _lessons(spam_filter.model, after, parties)
        case probes.Preview():
            changed = yield from changed_rulebook(policies.rulebook, probe)
            both = policies.rulebook, changed
            previewer = Previewer(probe, both, spam_filter, policies.campaigns, policies.now_ms)
            ids = newest_ids(store, count=_RECENT)[::-1]
            for start in range(0, len(ids), _PAGE):
                page = ids[start : start + _PAGE]
                previewer.add(zip(page, read_records(store, page), strict=True))
                yield
            return previewer.result


def _lessons(model: Model, after: int, parties: tuple[int, ...]) -> list[KeptLesson]:
    lessons = model.memory.of_parties({*parties}) if parties else model.memory
    later = [lesson for lesson in lessons if lesson.learned_at > after]
    return [
        KeptLesson(
            one.learned_at,
            one.key,
            "spam" if one.label else "ham",
            one.text,
            one.sender,
            model.may_lack_sender(one),
        )
        for one in heapq.nsmallest(_LESSONS, later, key=attrgetter("learned_at"))
    ]

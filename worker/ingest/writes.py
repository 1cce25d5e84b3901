"""Turn decided messages into what a commit writes, a column at a time."""

from itertools import repeat

from smsfilter.store.commit import NewRecords, VerdictWrites
from smsfilter.store.entries import BINARY, UNFAMILIAR, WARM_UP, Decision
from smsfilter.store.records import Record, encode_each, encode_json
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.policy.judged import Judged

_LEAST_DOUBT, _SUREST = 0.25, 0.99  # A score beyond these is not worth a question.


def verdict_writes(judged: Judged) -> VerdictWrites:
    """Return the verdicts as the verdict stream holds them."""
    if not judged:
        return VerdictWrites()
    decisions, models = judged.decisions, {count: str(count) for count in {*judged.models}}
    return VerdictWrites(
        judged.ids,
        [one.verdict for one in decisions],
        encode_json(judged.scores).decode()[1:-1].split(","),  # Several times faster than repr.
        [*map(models.__getitem__, judged.models)],
        [one.reason or "" for one in decisions],
        [one.campaign or "" for one in decisions],
    )


def new_records(messages: Batch, judged: Judged) -> NewRecords:
    """Return the records of ordinary messages, with their fields as they came."""
    if not messages:
        return NewRecords()
    none, no = repeat(None), repeat(False)
    verdicts, *rest = zip(*judged.decisions, strict=True)
    # In the order of the fields of `Record`.
    fields = messages.texts, none, messages.senders, none, no, messages.recipients
    more = messages.customers, messages.sent_at, none, none, messages.entry_ids
    records = encode_each(
        [*map(Record, *fields, *more, verdicts, judged.scores, judged.models, *rest)]
    )
    size = (
        sum(map(len, records)) if all(map(str.isascii, records)) else len("".join(records).encode())
    )
    return NewRecords(messages.ids, records, size)


def doubtful_ids(judged: Judged) -> list[str]:
    """Return the messages in no campaign that review may ask about."""
    rows = zip(judged.ids, judged.decisions, judged.scores, strict=True)
    return [name for name, one, score in rows if not one.campaign and _is_doubtful(one, score)]


def _is_doubtful(decision: Decision, score: float) -> bool:
    """Return whether the score decided, or nearly did, and could well be wrong."""
    if decision.reason in (WARM_UP, UNFAMILIAR):
        return True
    is_by_score = not decision.rule and decision.reason != BINARY
    return is_by_score and (_LEAST_DOUBT <= score < _SUREST or decision.verdict == "unsure")

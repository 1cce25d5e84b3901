"""Keep the rolling figures true to the verdicts that an earlier release published."""

from smsfilter.store.messages.entries import as_graded
from smsfilter.store.messages.records import message_key, read_records
from smsfilter.store.server.connection import Store
from smsfilter.worker.metrics.grader import Grader


def grade_as_published(store: Store, ids: list[str], grader: Grader) -> None:
    """Give graded messages the verdicts and scores in their records, if those are still kept."""
    for name, record in zip(ids, read_records(store, ids), strict=True):
        if record and record.verdict:
            verdict = as_graded(record.verdict, record.reason)
            for window in (grader.window, grader.audits):
                window.regrade(message_key(name), verdict, record.score)

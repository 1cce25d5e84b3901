"""Correct the rolling figures after an upgrade, using the verdicts that were really sent.

Replaying an earlier release's log entries computes their verdicts again, and the new verdicts may
differ from those that the earlier release sent.
"""

from smsfilter.store.messages.entries import as_graded
from smsfilter.store.messages.records import message_key, read_records
from smsfilter.store.server.connection import Store
from smsfilter.worker.metrics.grader import Grader


def grade_as_published(store: Store, ids: list[str], grader: Grader) -> None:
    """Regrade these messages by the verdicts and scores that are stored in their records.

    A message whose record has expired keeps the verdict that replaying the log gave it.
    """
    for name, record in zip(ids, read_records(store, ids), strict=True):
        if record and record.verdict:
            verdict = as_graded(record.verdict, record.reason)
            for window in (grader.window, grader.audits):
                window.regrade(message_key(name), verdict, record.score)

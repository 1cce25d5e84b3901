"""Define `Candidate`, a message that review asks a person to label."""

from collections.abc import Container
from typing import NamedTuple

from smsfilter.store.messages.entries import BINARY_TEXT
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.server.connection import Store


class Candidate(NamedTuple):
    """A question in review: a message that a person is asked to label, and why it was chosen."""

    id: str
    record: Record
    audit: bool = False
    # A random draw for an audit goes on until it finds a message with no label. `drawn_before`
    # holds the ids of the labelled messages that were drawn on the way to this one. They count as
    # audited when this question is answered. Labels are often corrections of wrong verdicts, so
    # leaving those messages out would make the filter look better than it is.
    drawn_before: tuple[str, ...] = ()
    why: str | None = None
    # If `campaign` is set, the answer is a ruling on a whole variant of that campaign, and not only
    # a label for this message.
    campaign: str | None = None
    variant: str | None = None  # `variant` is the id of the variant that the answer rules on.
    # `matters` is True if the question is worth a person's time. Review is done when no such
    # question is left.
    matters: bool = False
    # `at_stake` estimates how many messages in the next hour the answer will decide.
    at_stake: float = 0


def readable(store: Store, ids: list[str], skip: Container[str]) -> list[tuple[str, Record]]:
    """Return the ids and records of the given messages that have a verdict and a text to show.

    A message in `skip` is left out, unless it has a label. A labelled message is kept because an
    audit must still be able to draw it, although nobody is asked about it again.
    """
    ids = list(dict.fromkeys(ids))
    records = zip(ids, read_records(store, ids), strict=True)
    return [
        (name, record)
        for name, record in records
        if record and record.text not in (None, BINARY_TEXT) and record.verdict
        if record.label or name not in skip
    ]

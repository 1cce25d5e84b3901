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
    # For an audit, messages are drawn at random until one has no label, and a person is asked about
    # that one. `drawn_before` has the ids of the labelled messages that were drawn first. They also
    # count as audited once the person answers. Leaving them out would make the filter look better
    # than it is, because labelled messages are often those that it got wrong.
    drawn_before: tuple[str, ...] = ()
    why: str | None = None
    # If `campaign` is set, the answer is a ruling on a whole variant of that campaign, and not only
    # a label for this message.
    campaign: str | None = None
    variant: str | None = None  # `variant` is the id of the variant that the answer rules on.
    # `matters` is True if the question is worth a person's time. Review is done when no such
    # question is left.
    matters: bool = False
    # `at_stake` estimates how many messages in the next hour will get their verdict from the answer
    # to this review question.
    at_stake: float = 0


def readable(store: Store, ids: list[str], skip: Container[str]) -> list[tuple[str, Record]]:
    """Return the ids and records of the given messages that have a verdict and a text to show.

    An unlabelled message is left out if its id is in `skip`, so that review does not ask about it.
    A labelled message is returned even then, because an audit counts its label without asking.
    """
    ids = list(dict.fromkeys(ids))
    records = zip(ids, read_records(store, ids), strict=True)
    return [
        (name, record)
        for name, record in records
        if record and record.text not in (None, BINARY_TEXT) and record.verdict
        if record.label or name not in skip
    ]

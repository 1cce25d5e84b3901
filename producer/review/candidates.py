"""A question of review: a message to ask a person about."""

from collections.abc import Container
from typing import NamedTuple

from smsfilter.store.messages.entries import BINARY_TEXT
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.server.connection import Store


class Candidate(NamedTuple):
    """A message to ask a person about."""

    id: str
    record: Record
    audit: bool = False
    # The already labelled messages that were drawn just before this one. They count as audited
    # along with it, because skipping them would hide the mistakes that were reported.
    drawn_before: tuple[str, ...] = ()
    why: str | None = None
    campaign: str | None = None  # If this is set, the answer is a ruling.
    variant: str | None = None  # The variant of that campaign that the ruling is on.
    # The question is worth a person's time. Review is done when no question is.
    matters: bool = False
    at_stake: float = 0  # About how many messages of the next hour the answer will decide.


def readable(store: Store, ids: list[str], skip: Container[str]) -> list[tuple[str, Record]]:
    """Return those of these messages that have a verdict and a text to show.

    A message in `skip` is left out, unless it has a label by now. Nobody is asked about such a
    message again, but an audit must still be able to draw it.
    """
    ids = list(dict.fromkeys(ids))
    records = zip(ids, read_records(store, ids), strict=True)
    return [
        (name, record)
        for name, record in records
        if record and record.text not in (None, BINARY_TEXT) and record.verdict
        if record.label or name not in skip
    ]

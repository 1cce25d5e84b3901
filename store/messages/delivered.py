"""Messages that went out with no verdict, while the filter was down. See lua/lib/delivered.lua."""

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store


@script
def note_delivered(store: Store, *, ids: list[str]) -> None:
    """Mark these messages as delivered. Their records show it once they get their verdicts."""

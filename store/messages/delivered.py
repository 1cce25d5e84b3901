"""Messages that went out with no verdict, while the filter was down. See lua/lib/delivered.lua."""

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store


@script
def note_delivered(store: Store, *, ids: list[str]) -> None:
    """Note these ids, so that their records say so once they have their verdicts."""

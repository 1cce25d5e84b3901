"""Record the messages that a gateway delivered because their verdicts did not come in time.

See lua/lib/delivered.lua.
"""

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store


@script
def note_delivered(store: Store, *, ids: list[str]) -> None:
    """Note that a gateway delivered these messages before they had verdicts.

    Once such a message gets its verdict, a worker sets `was_delivered` in the message's record.
    """

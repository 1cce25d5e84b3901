"""Keep the console's sign-in sessions in Redis, so that all `serve` processes share them."""

import time
from typing import Any

from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store

# At most this many console sessions are kept. A further sign-in ends the oldest session.
MAX_SESSIONS = 1000


def is_signed_in(store: Store, session: str) -> bool:
    """Return whether a session has been started, and has neither ended nor expired."""
    until_ms: Any = store.redis.hget(store.keys.sessions, session)
    return int(until_ms or 0) > 1000 * time.time()


@script
def replace_session(store: Store, *, old: str, new: str | None, lasts_ms: int, most: int) -> None:
    """End the console's sign-in session `old`, and start the session `new` unless it is None."""

"""Make a starting worker's shared settings the namespace's own."""

import structlog
from msgspec import structs

from smsfilter.store.connection import Store
from smsfilter.store.lessons import Configure, SharedSettings
from smsfilter.store.log import log_change
from smsfilter.store.shared_settings import given_values, limits_in_force, others_values
from smsfilter.worker.learning.log_reader import LogReader

log = structlog.get_logger()


def configure(store: Store, reader: LogReader, *, is_starting: bool) -> bool:
    """Log what this worker was given, where that differs. Return False if it must be tried again.

    A lower value deletes what everyone shares, so every live worker must have been given it too.
    After its start a worker changes nothing, unless the namespace has lost its settings.
    """
    current = reader.replica.settings or SharedSettings()
    is_stored = bool(reader.replica.settings) and limits_in_force(store) == current.limits()
    if is_stored and not is_starting:
        return True
    changes, others = {}, others_values(store)
    for name, value in given_values(store.settings).items():
        old = current.limits()[name]
        against = [who for who, theirs in others.items() if theirs.get(name, old) > value]
        if value < old and against:
            log.warning(
                "setting not applied: it is lower than what other live workers were given",
                setting=name,
                given=value,
                in_force=old,
                workers=against,
            )
        elif value != old:
            changes[name] = value
    settings = structs.replace(current, **changes)
    is_new = changes or not is_stored
    if is_new and not log_change(store, Configure(settings), seen=reader.cursor.position):
        return False
    for name, value in changes.items():
        old = current.limits()[name]
        log.warning("setting changed for the namespace", setting=name, old=old, new=value)
    return True

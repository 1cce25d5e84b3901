"""Read the shared settings, such as retention limits, which all of a namespace's workers obey.

A change to these settings is written as an entry in the log, and is included in later snapshots.
The Lua script that appends the entry also writes the values to `{sms}:settings`, where other
scripts and producers read them.
"""

from msgspec import convert, json

from smsfilter.config.settings import Settings
from smsfilter.store.learning.lessons import SharedSettings
from smsfilter.store.processes.workers import live_workers
from smsfilter.store.server.connection import Store, decoded

Values = dict[str, float]


def given_values(settings: Settings) -> Values:
    """Return the namespace-wide settings (`SharedSettings`) that have a value in `settings`."""
    values = {name: getattr(settings, name) for name in SharedSettings.__struct_fields__}
    return {name: value for name, value in values.items() if value is not None}


def limits_in_force(store: Store) -> Values:
    """Return the limits, such as retention, that the Lua scripts apply to this namespace.

    They are read from `{sms}:settings`. The result is {} if no worker has started yet.
    """
    return convert(decoded(store.redis.hgetall(store.keys.settings)), Values, strict=False)


def others_values(store: Store) -> dict[str, Values]:
    """Map each live worker's name to the namespace-wide settings that it was started with."""
    stored = decoded(store.redis.hgetall(store.keys.configured))
    return {name: json.decode(stored.get(name, "{}"), type=Values) for name in live_workers(store)}

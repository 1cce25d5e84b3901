"""The settings that shape what a namespace's workers share, and so belong to the namespace.

A change is an entry in the log, and part of the snapshots after it. The script that appends it also
writes the values to `{sms}:settings`, where scripts and producers read them.
"""

from msgspec import convert, json

from smsfilter.config.settings import Settings
from smsfilter.store.learning.lessons import SharedSettings
from smsfilter.store.processes.workers import live_workers
from smsfilter.store.server.connection import Store, decoded

Values = dict[str, float]


def given_values(settings: Settings) -> Values:
    """Return the shared settings that this process was given."""
    values = {name: getattr(settings, name) for name in SharedSettings.__struct_fields__}
    return {name: value for name, value in values.items() if value is not None}


def limits_in_force(store: Store) -> Values:
    """Return the `SharedSettings.limits()` that scripts apply, or {} if no worker has started."""
    return convert(decoded(store.redis.hgetall(store.keys.settings)), Values, strict=False)


def others_values(store: Store) -> dict[str, Values]:
    """Return, for each live worker, the shared settings that it was given."""
    stored = decoded(store.redis.hgetall(store.keys.configured))
    return {name: json.decode(stored.get(name, "{}"), type=Values) for name in live_workers(store)}

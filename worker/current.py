"""Load the current model for a command, without writing to Redis or needing a worker."""

from msgspec.structs import asdict

from smsfilter.store.learning.lessons import ModelSettings
from smsfilter.store.learning.log import read_state
from smsfilter.store.learning.snapshots import list_snapshots
from smsfilter.store.server.connection import Store
from smsfilter.worker.learning.log_reader import caught_up
from smsfilter.worker.learning.replica import Replica
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.snapshots import restore
from smsfilter.worker.snapshots.file_format import FORMAT_VERSION, Snapshot


def current_state(store: Store) -> Snapshot:
    return caught_up(store).to_snapshot() if read_state(store).chain else _without_a_log(store)


def current_filter(store: Store) -> Filter:
    return (
        caught_up(store).replica if read_state(store).chain else Replica(_without_a_log(store))
    ).filter


def describe(model: Model) -> dict[str, object]:
    """Return the model's settings, lesson counts and checksum, as `smsfilter model info` shows."""
    return asdict(model.settings) | {
        "lessons": model.lessons,
        "spam_lessons": model.spam_lessons,
        "ham_lessons": model.ham_lessons,
        "remembered": len(model.memory),
        "ready": model.ready,
        "checksum": model.checksum(),
        "format_version": FORMAT_VERSION,
    }


def _without_a_log(store: Store) -> Snapshot:
    if snapshots := list_snapshots(store):
        return restore.load_snapshot(store, snapshots[0].name)
    return restore.empty(ModelSettings().overridden_by(store.settings))

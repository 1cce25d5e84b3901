"""Reset, rebuild, roll back or import a namespace's model.

Each change is appended to the log of lessons, so that every worker applies it.
"""

from collections.abc import Callable

from smsfilter.store.learning.lessons import Change, Load, ModelSettings, Rebuild, Reset
from smsfilter.store.learning.log import log_change
from smsfilter.store.learning.snapshots import Manifest
from smsfilter.store.server.connection import Store
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import LogReader, caught_up
from smsfilter.worker.model.model import Model
from smsfilter.worker.quarantine import Quarantine
from smsfilter.worker.snapshots import restore
from smsfilter.worker.snapshots.file_format import Snapshot
from smsfilter.worker.snapshots.writer import save_now

# `Changed` is the new model, and the manifest of a snapshot of the model that it replaced.
Changed = tuple[Model, Manifest | None]


def reset(store: Store) -> Changed:
    return _change(store, "reset", lambda settings: Reset(settings.overridden_by(store.settings)))


def rebuild(store: Store) -> Changed:
    return _change(
        store, "rebuild", lambda settings: Rebuild(settings.overridden_by(store.settings))
    )


def rollback(store: Store, snapshot: str) -> Changed:
    # Load the snapshot first, so that a corrupt snapshot is refused before anything changes.
    restore.load_snapshot(store, snapshot)
    return _change(store, "rollback", lambda _: Load(snapshot), spare=snapshot)


def import_model(store: Store, stored: Snapshot) -> Changed:
    restore.start_log(store)
    snapshot = save_now(store, stored.for_export(), None, "imported").name
    return _change(store, "import", lambda _: Load(snapshot), spare=snapshot)


def _change(
    store: Store, name: str, make: Callable[[ModelSettings], Change], spare: str = ""
) -> Changed:
    """Save a snapshot of the current model, then log the change that `make` returns."""
    restore.start_log(store)
    try:
        reader = _published(store)
    except restore.ModelLostError:
        if name == "rebuild":
            raise
        settings, before = ModelSettings(), None
    else:
        settings = reader.replica.model.settings
        stored = reader.to_snapshot()
        before = save_now(store, stored, reader.cursor, f"before {name}", [spare])
    log_change(store, make(settings))
    return _published(store).replica.model, before


def _published(store: Store) -> LogReader:
    """Apply the log and publish the results, so that a change shows even if no worker runs."""
    reader = caught_up(store, Quarantine(store))
    Pipeline(store, "a command", reader).catch_up()
    return reader

"""Replace a namespace's model. Each change is an entry in the log, so it reaches every worker."""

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

Changed = tuple[Model, Manifest | None]  # The new model, and a snapshot of the one before.


def reset(store: Store) -> Changed:
    return _change(store, "reset", lambda settings: Reset(settings.overridden_by(store.settings)))


def rebuild(store: Store) -> Changed:
    return _change(
        store, "rebuild", lambda settings: Rebuild(settings.overridden_by(store.settings))
    )


def rollback(store: Store, snapshot: str) -> Changed:
    restore.load_snapshot(store, snapshot)  # Refuse a corrupt one before anything changes.
    return _change(store, "rollback", lambda _: Load(snapshot), spare=snapshot)


def import_model(store: Store, stored: Snapshot) -> Changed:
    restore.start_log(store)
    snapshot = save_now(store, stored.for_export(), None, "imported").name
    return _change(store, "import", lambda _: Load(snapshot), spare=snapshot)


def _change(
    store: Store, name: str, make: Callable[[ModelSettings], Change], spare: str = ""
) -> Changed:
    """Keep a snapshot of the model as it is, and then append the change that `make` returns."""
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
    """Apply the log and publish its results, so that a change shows even with no worker."""
    reader = caught_up(store, Quarantine(store))
    Pipeline(store, "a command", reader).catch_up()
    return reader

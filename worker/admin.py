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

# A reset, rebuild, rollback or import returns a `Changed` pair: the new model, and the manifest
# (description) of the snapshot in which the previous model was saved, or None if there is none.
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
    """Replace the model by a reset, rebuild, rollback or import, after saving a snapshot of it.

    `make` takes the current model's settings, and returns the change to append to the log.
    """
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
    """Load the model, bring it up to date with the log, and return the log reader that holds it.

    The results, such as the metrics, are also written to Redis. So a change of the model is visible
    even if no worker is running.
    """
    reader = caught_up(store, Quarantine(store))
    Pipeline(store, "a command", reader).catch_up()
    return reader

"""Choose the snapshot to start from: the newest intact one whose later entries are in the log."""

import structlog

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.learning.lessons import Load, ModelSettings, Reset
from smsfilter.store.learning.log import Cursor, LogState, log_change, read_state
from smsfilter.store.learning.snapshots import CorruptSnapshotError, list_snapshots, read_snapshot
from smsfilter.store.server.connection import Store, decoded
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.model.model import Model
from smsfilter.worker.snapshots import file_format
from smsfilter.worker.snapshots.file_format import Snapshot

log = structlog.get_logger()


class ModelLostError(SmsFilterError):
    """The model cannot be restored from any intact snapshot and the log entries after it."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the model cannot be restored: {cause}. Choose one with `smsfilter model rollback` or "
            "`smsfilter model import`, or start again with `smsfilter reset`"
        )


def start_log(store: Store) -> None:
    """Start the log of lessons, if Redis has none yet.

    The first entry tells workers to load a stored model, or to start empty if there is none.
    """
    if read_state(store).chain:
        return
    snapshots = list_snapshots(store)
    empty = Reset(ModelSettings().overridden_by(store.settings))
    last = max((snapshot.position or 0 for snapshot in snapshots), default=0)
    log_change(store, Load(snapshots[0].name) if snapshots else empty, first_after=last)


def starting_point(store: Store, state: LogState) -> tuple[Snapshot, Cursor]:
    cause = "the log of lessons is incomplete, and no snapshot covers the gap"
    for manifest in list_snapshots(store):
        if manifest.position is None or manifest.chain is None:
            continue
        cursor = Cursor(manifest.position, manifest.chain, state.skips)
        if cursor in (_before_entry(store, cursor.position + 1, state), _head(state)):
            try:
                return load_snapshot(store, manifest.name), cursor
            except CorruptSnapshotError as error:
                cause = str(error)
                log.error("snapshot not usable", cause=cause)

    # No snapshot is usable, so replay what is left of the log from an empty model. That gives the
    # right model only if one of those entries is a reset or a load, because such an entry replaces
    # the whole model and makes the missing earlier lessons irrelevant.
    start = _before_entry(store, 0, state)
    if start and start.position < state.replaced_at:
        return empty(ModelSettings(), state.epoch), start
    raise ModelLostError(cause)


def empty(settings: ModelSettings, epoch: str = "") -> Snapshot:
    return Snapshot(Model(settings).to_state(), Lineage(epoch))


def load_snapshot(store: Store, name: str) -> Snapshot:
    return file_format.decode(read_snapshot(store, name), f"snapshot {name}")


def _head(state: LogState) -> Cursor:
    return Cursor(state.head, state.chain, state.skips)


def _before_entry(store: Store, position: int, state: LogState) -> Cursor | None:
    """Return a cursor from which a worker would read the log's entries from `position` onwards.

    Return None if the log has no such entry.
    """
    for entry_id, fields in store.redis.xrange(store.keys.log, position, count=1) or []:
        assert isinstance(entry_id, bytes)
        return Cursor(
            int(entry_id.partition(b"-")[0]) - 1, decoded(fields)["previous"], state.skips
        )
    return None

"""Every Redis key. Lua scripts know each one by the same name, as a field of `K`."""

from typing import NamedTuple

GROUP = "workers"
SILENT_MS = 10_000  # A worker that has not been heard for this long is not live.


class Keys(NamedTuple):
    """The keys of one namespace."""

    # The contract.
    input: str = "in"
    verdicts: str = "verdicts"
    metrics: str = "metrics"
    history: str = "metrics:history"
    dead: str = "dead"
    records: str = "records"

    order: str = "records:order"  # The expiry index: see lua/lib/expiry_index.lua.
    early: str = "records:early"  # Ids whose label came first, by the time when it came.
    unsure: str = "records:unsure"  # The newest ids with an unsure verdict, for review.
    forgotten: str = "records:forgotten"  # Their keys, by the log position of the forgetting.
    log: str = "log"  # The lessons, a batch an entry.
    state: str = "log:state"  # How far the log is written and published.
    skips: str = "log:skips"  # Lessons that crash workers, which every replay leaves out.
    attempts: str = "attempts"  # Crashes counted against single entries and lessons.
    workers: str = "workers"  # Workers, by their last heartbeat.
    subscribed: str = "workers:subscribed"  # Those that have had a subscription: see `Presence`.
    scores: str = "metrics:scores"  # JSON: how the scores in both windows are spread.
    probes: str = "probes"
    answers: str = "probes:answers"
    snapshots: str = "snapshots"  # Manifests by name.
    chunks: str = "snapshots:chunks"
    lease: str = "snapshots:lease"

    @classmethod
    def of(cls, namespace: str) -> "Keys":
        """Return a namespace's keys. The braces are a hash tag, for a cluster."""
        return cls(*(f"{{{namespace}}}:{name}" for name in cls()))

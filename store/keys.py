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
    groups: str = "metrics:groups"
    dead: str = "dead"
    records: str = "records"
    released: str = "released"
    counts: str = "counts"  # Each hour has a key too, which starts with this one.
    count_hours: str = "counts:hours"
    campaigns: str = "campaigns"  # Each has two more keys, which start with this one.

    signatures: str = "campaigns:signatures"  # See worker/campaigns/grouping.py.
    examples: str = "campaigns:examples"  # The campaign that each example's id belongs to.
    active: str = "campaigns:active"  # Those with no ruling, by when they were last written,
    busiest: str = "campaigns:doubtful"  # and by how busy they are.
    suspicious: str = "campaigns:suspicious"

    variants: str = "variants"  # See lua/lib/variants.lua.
    variant_ids: str = "variants:ids"  # In alphabetical order, so each campaign's are together.
    variant_writes: str = "variants:writes"  # By the number of each one's newest write.
    variant_examples: str = "variants:examples"  # The variant that each example's id belongs to.
    established_variants: str = "variants:established"
    other_variants: str = "variants:others"
    doubtful_variants: str = "variants:doubtful"  # For review, by the traffic at stake,
    questioned_variants: str = "variants:questioned"  # and those of them with a new target.

    customers: str = "customers"  # See store/customers/.
    customer_ranks: str = "customers:ranks"  # The lowest are dropped first.
    noticed_customers: str = "customers:noticed"  # By the last sign that nobody has dismissed.

    policy: str = "policy"  # See store/policy/stored.py.
    policy_state: str = "policy:state"
    policy_changes: str = "policy:changes"  # For each version, the ids of the rules that changed.
    policy_history: str = "policy:history"
    observations: str = "policy:observations"  # Of the traffic: see worker/policy/hold.py.
    rules: str = "rules"
    rule_hits: str = "rules:hits"
    rule_expiry: str = "rules:expiry"
    named_blocks: str = "counts:blocks"  # These two rank the customers: see lua/lib/counts.lua.
    other_blocks: str = "counts:blocks:other"
    memory: str = "memory"  # What is known of the server's memory: see lua/lib/memory.lua.
    finished: str = "in:finished"  # These two say which entries are done: see lua/lib/ledger.lua.
    ledger: str = "in:ledger"
    input_meter: str = "in:bytes"  # See lua/lib/meter.lua.
    records_meter: str = "records:bytes"
    dismissed: str = "dead:dismissed"  # See `store.messages.dead.Dismissed`.
    dead_meter: str = "dead:bytes"
    order: str = "records:order"  # The expiry index: see lua/lib/expiry_index.lua.
    reindexed: str = "records:order:reindexed"  # Ids that messages have taken from reports.
    early: str = "records:early"  # Ids whose label came first, by the time when it came.
    early_forgets: str = "records:early:forgets"  # Those that are `forget`, which wait longer.
    delivered: str = "records:delivered"  # See lua/lib/delivered.lua.
    unsure: str = "records:unsure"  # The newest doubtful messages that are in no campaign.
    fresh_scores: str = "records:scores"  # JSON: what the model now makes of those, by id.
    questions: str = "records:questions"  # Conflicts and reports, for review.
    answers: str = "records:answers"  # Given in review: see store/learning/questions.py,
    answered: str = "records:answered"  # and their ids by when they were.
    forgotten: str = "records:forgotten"  # Their keys, by the log position of the forgetting.
    rows: str = "rows"  # What is remembered of files' rows: see store/messages/rows.py.
    older_rows: str = "rows:older"
    taught: str = "rows:taught"
    older_taught: str = "rows:taught:older"
    unclaimed: str = "rows:unclaimed"
    to_erase: str = "erasing:next"  # Forgotten ids whose copies have yet to be looked for,
    erasing: str = "erasing:ids"  # those that are being looked for,
    erasing_at: str = "erasing:at"  # and how far that has got.
    sessions: str = "console:sessions"  # Who is signed in to the console.
    settings: str = "settings"  # The shared settings in force.
    log: str = "log"  # The lessons, a batch an entry.
    state: str = "log:state"  # How far the log is written and published.
    skips: str = "log:skips"  # Lessons that crash workers, which every replay leaves out.
    attempts: str = "attempts"  # Crashes counted against single entries and lessons.
    workers: str = "workers"  # Workers, by their last heartbeat.
    configured: str = "workers:settings"  # JSON: the shared settings that each was given.
    subscribed: str = "workers:subscribed"  # Those that have had a subscription: see `Presence`.
    scores: str = "metrics:scores"  # JSON: how the scores in both windows are spread.
    snapshots: str = "snapshots"  # Manifests by name.
    chunks: str = "snapshots:chunks"
    lease: str = "snapshots:writer"

    @classmethod
    def of(cls, namespace: str) -> "Keys":
        """Return a namespace's keys. The braces are a hash tag, for a cluster."""
        return cls(*(f"{{{namespace}}}:{name}" for name in cls()))

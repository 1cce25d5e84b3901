"""Every Redis key. Lua scripts know each one by the same name, as a field of `K`."""

from typing import NamedTuple

GROUP = "workers"
SILENT_MS = 10_000  # A worker that has not been heard for this long is not live.


class Keys(NamedTuple):
    """The keys of one namespace."""

    # These keys are part of the public contract.
    input: str = "in"
    verdicts: str = "verdicts"
    metrics: str = "metrics"
    history: str = "metrics:history"
    groups: str = "metrics:groups"
    dead: str = "dead"
    records: str = "records"
    released: str = "released"
    counts: str = "counts"  # Each hour also has a key, whose name starts with this key's name.
    count_hours: str = "counts:hours"
    # Each campaign has two more keys, whose names start with this key's name.
    campaigns: str = "campaigns"

    signatures: str = "campaigns:signatures"  # See worker/campaigns/grouping.py.
    examples: str = "campaigns:examples"  # The campaign that each example's id belongs to.
    active: str = "campaigns:active"  # Campaigns with no ruling, by when they were last written.
    busiest: str = "campaigns:doubtful"  # Campaigns with no ruling, by how busy they are.
    suspicious: str = "campaigns:suspicious"

    variants: str = "variants"  # See lua/lib/variants.lua.
    # Variant ids in alphabetical order, which keeps each campaign's variants together.
    variant_ids: str = "variants:ids"
    # Variants, by the sequence number of their newest write.
    variant_writes: str = "variants:writes"
    variant_examples: str = "variants:examples"  # The variant that each example's id belongs to.
    established_variants: str = "variants:established"
    other_variants: str = "variants:others"
    doubtful_variants: str = "variants:doubtful"  # Variants for review, by the traffic at stake.
    # The variants for review that have a new target.
    questioned_variants: str = "variants:questioned"

    customers: str = "customers"  # See store/customers/.
    # Customers by rank. Those with the lowest rank are dropped first.
    customer_ranks: str = "customers:ranks"
    # Customers, by the latest time of a notice that nobody has dismissed.
    noticed_customers: str = "customers:noticed"

    policy: str = "policy"  # See store/policy/stored.py.
    policy_state: str = "policy:state"
    policy_changes: str = "policy:changes"  # For each version, the ids of the rules that changed.
    policy_history: str = "policy:history"
    # Observations of the traffic: see worker/policy/hold.py.
    observations: str = "policy:observations"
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
    # Ids that first belonged to a report, and now belong to a message.
    reindexed: str = "records:order:reindexed"
    early: str = "records:early"  # Ids whose label came first, by the time when it came.
    # The early labels that are `forget`. They wait longer than other labels.
    early_forgets: str = "records:early:forgets"
    delivered: str = "records:delivered"  # See lua/lib/delivered.lua.
    unsure: str = "records:unsure"  # The newest doubtful messages that are in no campaign.
    # JSON: the model's latest scores for the messages in `unsure`, by id.
    fresh_scores: str = "records:scores"
    questions: str = "records:questions"  # Conflicts and reports, for review.
    # The answers given in review: see store/learning/questions.py.
    answers: str = "records:answers"
    answered: str = "records:answered"  # The ids in `answers`, by the time of the answer.
    # The keys of forgotten messages, by the log position at which each was forgotten.
    forgotten: str = "records:forgotten"
    rows: str = "rows"  # What is remembered of files' rows: see store/messages/rows.py.
    older_rows: str = "rows:older"
    taught: str = "rows:taught"
    older_taught: str = "rows:taught:older"
    unclaimed: str = "rows:unclaimed"
    to_erase: str = "erasing:next"  # Forgotten ids whose copies have yet to be searched for.
    erasing: str = "erasing:ids"  # Forgotten ids whose copies are being searched for now.
    erasing_at: str = "erasing:at"  # How far the search for copies has got.
    sessions: str = "console:sessions"  # Who is signed in to the console.
    settings: str = "settings"  # The shared settings in force.
    log: str = "log"  # The log of lessons. Each entry holds one batch.
    state: str = "log:state"  # How far the log is written and published.
    skips: str = "log:skips"  # Lessons that crash workers, which every replay leaves out.
    attempts: str = "attempts"  # Crashes counted against single entries and lessons.
    workers: str = "workers"  # Workers, by their last heartbeat.
    configured: str = "workers:settings"  # JSON: the shared settings that each worker was given.
    # Workers that have had a Pub/Sub subscription: see `Presence`.
    subscribed: str = "workers:subscribed"
    scores: str = "metrics:scores"  # JSON: how the scores in both windows are spread.
    snapshots: str = "snapshots"  # Manifests by name.
    chunks: str = "snapshots:chunks"
    lease: str = "snapshots:writer"

    @classmethod
    def of(cls, namespace: str) -> "Keys":
        """Return a namespace's keys. The braces are a hash tag, for a cluster."""
        return cls(*(f"{{{namespace}}}:{name}" for name in cls()))

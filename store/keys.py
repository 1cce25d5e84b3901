"""The names of all Redis keys. A Lua script refers to `Keys.input` as `K.input`, and so on."""

from typing import NamedTuple

GROUP = "workers"
# A worker no longer counts as live once it has sent no heartbeat for `SILENT_MS` milliseconds.
SILENT_MS = 10_000


class Keys(NamedTuple):
    """The keys of one namespace."""

    # The keys from `input` to `campaigns` are public: docs/contract.md describes them for clients.
    input: str = "in"
    verdicts: str = "verdicts"
    metrics: str = "metrics"
    history: str = "metrics:history"
    groups: str = "metrics:groups"
    dead: str = "dead"
    records: str = "records"
    released: str = "released"
    # `counts` counts all verdicts since the last reset. Each hour's counts have a key of their own,
    # such as `counts:2030-01-31T09`.
    counts: str = "counts"
    count_hours: str = "counts:hours"
    # `campaigns` is a hash from campaign id to JSON. Each campaign also has the keys
    # `campaigns:ID:senders` and `campaigns:ID:recipients`, which count its distinct parties.
    campaigns: str = "campaigns"

    # `signatures` is the stream of campaign signatures that all workers share, so that they give a
    # text the same campaign id. See worker/campaigns/grouping.py.
    signatures: str = "campaigns:signatures"
    # `examples` is a hash from the id of each campaign's example message to the campaign's id.
    examples: str = "campaigns:examples"
    # `active` is a sorted set of the campaigns with no ruling, scored by when each was last
    # written.
    active: str = "campaigns:active"
    # `busiest` is a sorted set of the campaigns with no ruling, scored by how much traffic each
    # has.
    busiest: str = "campaigns:doubtful"
    suspicious: str = "campaigns:suspicious"

    # `variants` is a hash from each variant's id to its JSON. See lua/lib/variants.lua.
    variants: str = "variants"
    # `variant_ids` holds all variant ids in alphabetical order. An id starts with its campaign's
    # id, so one range query finds a campaign's variants.
    variant_ids: str = "variants:ids"
    # `variant_writes` is a sorted set of variant ids, scored by the sequence number of each one's
    # latest write, so that a worker can read just the variants that have changed.
    variant_writes: str = "variants:writes"
    # `variant_examples` is a hash from the id of each variant's example message to the variant's
    # id.
    variant_examples: str = "variants:examples"
    established_variants: str = "variants:established"
    other_variants: str = "variants:others"
    # `doubtful_variants` is a sorted set of the variants that review may ask about, scored by how
    # many more messages each is expected to have.
    doubtful_variants: str = "variants:doubtful"
    # `questioned_variants` holds the variants that review may ask about and that have a new target.
    questioned_variants: str = "variants:questioned"

    # `customers` is a hash from each customer's name to its traffic and notices, as JSON. See
    # store/customers/.
    customers: str = "customers"
    # `customer_ranks` is a sorted set of customers, scored by the time of the last message plus a
    # bonus for size. If there are too many customers, those with the lowest scores are deleted.
    customer_ranks: str = "customers:ranks"
    # `noticed_customers` is a sorted set of the customers with a notice that nobody has dismissed,
    # scored by the Unix ms at which the cause of such a notice was last seen.
    noticed_customers: str = "customers:noticed"

    policy: str = "policy"  # `policy` is a hash of the policy's values. See store/policy/stored.py.
    policy_state: str = "policy:state"
    # `policy_changes` is a stream with an entry for each version of the policy, which lists the ids
    # of the rules that changed in that version.
    policy_changes: str = "policy:changes"
    policy_history: str = "policy:history"
    # `observations` lists the workers' recent observations of how familiar the messages are to the
    # model. Workers use this shared list to decide on a hold. See worker/policy/hold.py.
    observations: str = "policy:observations"
    rules: str = "rules"
    rule_hits: str = "rules:hits"
    rule_expiry: str = "rules:expiry"
    # The `counts` hash counts only a limited number of customers by name, and counts the rest
    # together as "(other)". The customers with the most blocked messages get the names. Two sorted
    # sets rank customers by blocked messages: `named_blocks` has those that are counted by name,
    # and `other_blocks` has the rest. See lua/lib/counts.lua.
    named_blocks: str = "counts:blocks"
    other_blocks: str = "counts:blocks:other"
    # `memory` is a hash with Redis's memory limit and recent shortages. See lua/lib/memory.lua.
    memory: str = "memory"
    # `finished` and `ledger` record which input entries the workers have finished processing. See
    # lua/lib/ledger.lua.
    finished: str = "in:finished"
    ledger: str = "in:ledger"
    # Each key that ends in `:bytes` tracks the size of the input, the records or the dead letters,
    # so that a limit in bytes can be enforced. See lua/lib/meter.lua.
    input_meter: str = "in:bytes"
    records_meter: str = "records:bytes"
    # `dismissed` records which dead letters an operator has dismissed. See
    # `store.messages.dead.Dismissed`.
    dismissed: str = "dead:dismissed"
    dead_meter: str = "dead:bytes"
    # `order` lists the ids of the records, oldest first, so that the oldest can be deleted. See
    # lua/lib/expiry_index.lua.
    order: str = "records:order"
    # `reindexed` handles ids that appear twice in `order`, the list of records by age. That happens
    # when a message reuses the id of a subscriber's report. `reindexed` is a hash from such an id
    # to the list position that is valid, which is the message's.
    reindexed: str = "records:order:reindexed"
    # `early` is a sorted set of the ids whose label arrived before the message, scored by the Unix
    # ms at which the label arrived.
    early: str = "records:early"
    # `early_forgets` has the ids of messages that have not arrived yet, but whose `forget` label
    # has. Such an id moves here from `early` when the time limit for other labels runs out, because
    # a `forget` waits longer for its message.
    early_forgets: str = "records:early:forgets"
    # `delivered` has the ids of messages that a gateway delivered without waiting any longer for a
    # verdict. See lua/lib/delivered.lua.
    delivered: str = "records:delivered"
    # `unsure` lists the ids of the newest messages that are in no campaign and whose verdicts may
    # be wrong, for review to ask about.
    unsure: str = "records:unsure"
    # `fresh_scores` is a JSON object from message id to the current model's score, for the messages
    # that the `unsure` key lists for review.
    fresh_scores: str = "records:scores"
    # `questions` lists the conflicting labels and the subscribers' reports that review asks about.
    questions: str = "records:questions"
    # `answers` is a hash from message id to the answer that was given about the message in review.
    # See store/learning/questions.py.
    answers: str = "records:answers"
    # `answered` is a sorted set of the message ids in `answers`, scored by the time of the answer.
    answered: str = "records:answered"
    # `forgotten` is a sorted set of the hashes of forgotten message ids and texts, scored by the
    # log position at which each was forgotten.
    forgotten: str = "records:forgotten"
    # The next five keys remember the rows of files, so that feeding a file again teaches only its
    # new rows. See store/messages/rows.py.
    #   `rows`: the message id that each row was first sent with
    #   `taught`: what the model learned from each row, which is kept after the record expires
    #   `older_rows`, `older_taught`: the contents of `rows` and `taught` when each was last full
    #   `unclaimed`: the ids of lessons from release 0.1.0 that no row has been matched to yet
    rows: str = "rows"
    older_rows: str = "rows:older"
    taught: str = "rows:taught"
    older_taught: str = "rows:taught:older"
    unclaimed: str = "rows:unclaimed"
    # Workers search the input stream and the dead letters for copies of forgotten messages, and
    # erase them. `to_erase` has the ids of the forgotten messages that wait for the next search.
    to_erase: str = "erasing:next"
    # `erasing` has the ids of the forgotten messages whose copies are now being erased from the
    # input stream and the dead letters.
    erasing: str = "erasing:ids"
    # `erasing_at` has two stream ids, which say how far workers have searched the input stream and
    # the dead letters for copies of forgotten messages.
    erasing_at: str = "erasing:at"
    # `sessions` is a hash from each console session to the Unix ms at which the session expires.
    sessions: str = "console:sessions"
    # `settings` has the current values of the limits that all workers share, for the Lua scripts.
    settings: str = "settings"
    # `log` is the stream of lessons and other changes to the model, which every worker applies in
    # order. One entry can hold many lessons.
    log: str = "log"
    # `state` is a hash with the log's last position, and the position up to which it is published.
    state: str = "log:state"
    # `skips` has the log positions of lessons that crash workers. Every worker skips these lessons
    # when it applies the log.
    skips: str = "log:skips"
    # `attempts` counts how often workers have crashed while trying particular entries or lessons.
    attempts: str = "attempts"
    # `workers` is a sorted set of worker names, scored by the Unix ms of each one's last heartbeat.
    workers: str = "workers"
    # `configured` is a hash from each worker's name to the shared settings that the worker was
    # started with, as JSON.
    configured: str = "workers:settings"
    # `subscribed` has the workers that are known to have subscribed to their own Pub/Sub channel.
    # If such a worker's subscription is gone, the worker has died. See `Presence`.
    subscribed: str = "workers:subscribed"
    # `scores` is JSON with the distribution of the scores of recent graded messages, and of recent
    # audited messages.
    scores: str = "metrics:scores"
    # `snapshots` is a hash from each snapshot's name to its manifest: JSON with the snapshot's
    # size, checksum and log position.
    snapshots: str = "snapshots"
    chunks: str = "snapshots:chunks"
    lease: str = "snapshots:writer"

    @classmethod
    def of(cls, namespace: str) -> "Keys":
        """Return a namespace's full key names, such as `{sms}:in`.

        The braces make the namespace a hash tag, so Redis Cluster keeps all of the keys in one
        slot.
        """
        return cls(*(f"{{{namespace}}}:{name}" for name in cls()))

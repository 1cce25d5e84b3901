#!lua flags=allow-oom
-- Add a worker's new message counts and labels to the stored variants, and evict variants if there are too
-- many.
--
-- Keys: the keys of the included files
-- Arguments:
--   `updates`: the new counts and labels, as a list of `store.variants.stored.VariantUpdate`
--   `most`: the pair {how many established variants to keep, how many other variants to keep}
--   `most_labels`: how many labels a variant keeps
-- Returns: `store.variants.stored.Written`. Every write of a variant gets a sequence number, and the reply is
--   the pair {the newest number before this call, the newest number after it}.
-- Guarantee: this script never changes a ruling. It never creates a variant from a forgotten message, unless
--   the variant is established.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/variants.lua

local SCORES_AVERAGED, SIZE_SHARE = 5, 0.05
-- The review queue starts with the variants that are expected to have the most messages in the next hour. That
-- expected number decays exponentially after the variant's last message, with the time constant FADE_MS. The
-- queue is sorted by its logarithm.
local FADE_MS = VARIANT_HOUR_MS / 2
-- SETTLED lists the verdict reasons that no label or ruling can override: a rule, and a trusted
-- sender. If a variant's latest verdict had one of these reasons, review does not ask about the
-- variant, because the answer would change nothing.
local SETTLED = {rule = true, ['trusted sender'] = true}

local now, before = now_ms(), number_in(K.policy_state, 'variants')

local function later(a, b) return a and b and math.max(a, b) or a or b end
local function earlier(a, b) return a and b and math.min(a, b) or a or b end

-- Add a worker's new counts to a stored variant. `own` is the worker's copy of the variant. Each
-- total becomes the larger of two numbers: the stored total plus the new count, and the total in
-- `own`. The second can be larger if the worker has counted messages that Redis does not have.
local function add_counts(variant, own, update)
  local last, size = later(variant.last_seen, own.last_seen) or 0, variant.size or 0
  if update.size > 0 then
    local hours = (own.last_seen - update.since + 1) / VARIANT_HOUR_MS
    variant.recent = (variant.recent or 0) * math.exp(((variant.last_seen or last) - last) / VARIANT_HOUR_MS)
      + update.size * (1 - math.exp(-hours)) / hours * math.exp((own.last_seen - last) / VARIANT_HOUR_MS)
    local weight = update.size / (update.size + math.min(size, SCORES_AVERAGED))
    for field, sum in pairs({score = update.scores, blocked = update.blocked}) do
      variant[field] = (1 - weight) * (variant[field] or 0) + weight * sum / update.size
    end
    for _, field in ipairs({'reason', 'imitates', 'is_own_name', 'odds'}) do variant[field] = own[field] end
  end
  variant.size = later(size + update.size, own.size)
  variant.delivered = later((variant.delivered or 0) + update.delivered, own.delivered)
  for _, kind in ipairs({'seen', 'delivered'}) do
    variant['first_' .. kind] = earlier(variant['first_' .. kind], own['first_' .. kind])
    variant['last_' .. kind] = later(variant['last_' .. kind], own['last_' .. kind])
  end
end

-- Apply a worker's label changes to a stored variant. If that leaves more than `most_labels` labels, store
-- the labels of the worker's copy (`own`) instead, because that copy keeps only the newest labels.
local function add_labels(variant, own, changed)
  if not next(changed) then return end
  local labels, count = variant.labels or {}, 0
  for key, label in pairs(changed) do labels[key] = label or nil end
  for _ in pairs(labels) do count = count + 1 end
  variant.labels = count > args.most_labels and own.labels or count > 0 and labels or nil
end

local function is_forgotten(message_id)
  return message_id and call('HEXISTS', K.records, message_id) == 1 and not has_text(message_id)
end

-- Return whether an update may create a variant that Redis does not have. Forgetting a message can delete the
-- message's variant. A later update may still withdraw that message's label, or count that message, and such
-- an update must not bring the variant back.
local function may_create(update)
  local only_withdraws = update.size == 0 and next(update.labels) ~= nil
  for _, label in pairs(update.labels) do only_withdraws = only_withdraws and not label end
  return not only_withdraws and (update.is_established or not is_forgotten(update.sample))
end

local function list(variant, is_established)
  -- A variant that is under an hour old has had less time to collect messages, so its count of recent
  -- messages is scaled up to estimate a whole hour's traffic.
  local hours = 0.1 + (variant.last_seen - variant.first_seen) / VARIANT_HOUR_MS
  variant.at_stake = (variant.recent or 0) / (1 - math.exp(-hours)) + SIZE_SHARE * variant.size
  variant.place = math.log(variant.at_stake) + variant.last_seen / FADE_MS
  if is_ruled(variant) then return end
  rank_for_eviction(variant, is_established)
  if SETTLED[variant.reason] then stop_asking_about(variant.id) else ask_about(variant) end
end

for _, update in ipairs(args.updates) do
  local own = update.variant
  drop_variants(update.absorbed)
  local variant = read_variant(own.id)
  if own.size and (variant or may_create(update)) then
    variant = variant or {id = own.id, customer = own.customer, name = own.name, targets = own.targets, labels = own.labels}
    add_counts(variant, own, update)
    add_labels(variant, own, update.labels)
    keep_variant_example(variant, update.sample)
    if not is_ruled(variant) then variant.familiar = own.familiar end
    for _, field in ipairs({'is_questioned', 'is_reported_ham', 'signature'}) do
      variant[field] = variant[field] or own[field]
    end
    list(variant, update.is_established)
    write_variant(variant, now)
    -- Delete the variant if its example message has been forgotten and it is not established. The
    -- variant may have survived the `forget` only because it was established then, and the label
    -- changes in this update may have ended that status.
    if next(update.labels) and not update.is_established and is_forgotten(variant.example_id) then
      drop_variants({variant.id})
    end
  end
end
trim_variants(K.established_variants, args.most[1])
trim_variants(K.other_variants, args.most[2])
return {before, number_in(K.policy_state, 'variants')}

-- These functions read, write and delete variants. Each variant is stored as JSON in the hash K.variants,
-- without the fields that have their default value: see store/variants/variant.py. The sorted sets
-- K.established_variants and K.other_variants order the variants for eviction. A variant with a ruling is in
-- neither set, so it is never evicted.

local VARIANT_HOUR_MS, ESTABLISHED_KEPT_MS = 3600000, 90 * 24 * 3600000

local function read_variant(id)
  local stored = call('HGET', K.variants, id)
  return stored and cjson.decode(stored)
end

local function is_ruled(variant)
  return variant.ruling ~= nil and variant.ruling.label ~= nil
end

-- Store a variant, and give the write a sequence number, so that other workers can ask for the variants
-- written after the last number that they saw. The number is based on the clock, because a plain counter
-- would repeat numbers after a failover that lost some writes.
local function write_variant(variant, now)
  local number = math.max(1000 * now, number_in(K.policy_state, 'variants') + 1)
  call('HSET', K.policy_state, 'variants', string.format('%d', number))
  call('ZADD', K.variant_writes, string.format('%d', number), variant.id)
  if call('HSET', K.variants, variant.id, cjson.encode(variant)) == 1 then call('ZADD', K.variant_ids, 0, variant.id) end
end

local function has_text(message_id)
  return string.find(message_id and call('HGET', K.records, message_id) or '', '"text":', 1, true) ~= nil
end

-- Give a variant an example message if it needs one: it has none, or its example's text is no
-- longer stored. `sample` is the id of the message to use, whose own text must still be stored.
local function keep_variant_example(variant, sample)
  if not sample or has_text(variant.example_id) or not has_text(sample) then return end
  if variant.example_id then call('HDEL', K.variant_examples, variant.example_id) end
  variant.example_id = sample
  call('HSET', K.variant_examples, sample, variant.id)
end

local function stop_asking_about(id)
  call('ZREM', K.doubtful_variants, id)
  call('ZREM', K.questioned_variants, id)
end

local function ask_about(variant)
  if not variant.place then return end
  call('ZADD', K.doubtful_variants, variant.place, variant.id)
  if variant.is_questioned then call('ZADD', K.questioned_variants, variant.place, variant.id) end
end

-- Set a variant's position in the order of eviction. The variant that has been idle longest is evicted first,
-- but a large variant gets extra time: ln(its number of messages) hours, or about 7 hours for 1,000 messages.
local function rank_for_eviction(variant, is_established)
  local rank = (variant.last_seen or 0) + VARIANT_HOUR_MS * math.log(variant.size or 1)
  call('ZADD', is_established and K.established_variants or K.other_variants, rank, variant.id)
  call('ZREM', is_established and K.other_variants or K.established_variants, variant.id)
end

local function drop_variants(ids)
  for _, id in ipairs(ids) do
    local variant = read_variant(id) or {}
    if not is_ruled(variant) then
      if variant.example_id then call('HDEL', K.variant_examples, variant.example_id) end
      call('HDEL', K.variants, id)
      stop_asking_about(id)
      for _, list in ipairs({K.variant_ids, K.variant_writes, K.established_variants, K.other_variants}) do
        call('ZREM', list, id)
      end
    end
  end
end

local function trim_variants(list, most)
  local excess = math.min(call('ZCARD', list) - within_share('variants', most), 1000)
  if excess > 0 then drop_variants(call('ZRANGE', list, 0, excess - 1)) end
end

local function expire_variants(now)
  local traffic_now = now - number_in(K.policy_state, 'lag_ms')
  for list, kept_ms in pairs({[K.other_variants] = 1000 * limit('retention_s'),
    [K.established_variants] = math.max(ESTABLISHED_KEPT_MS, 1000 * limit('retention_s'))}) do
    drop_variants(call('ZRANGEBYSCORE', list, '-inf', traffic_now - kept_ms, 'LIMIT', 0, 200))
  end
end

-- Delete each variant whose example is one of these forgotten messages, because the variant's targets were
-- taken from that message's text. Established and ruled variants are kept.
local function forget_variants(message_ids)
  for _, id in ipairs(call('HMGET', K.variant_examples, unpack(message_ids))) do
    if id and not call('ZSCORE', K.established_variants, id) then drop_variants({id}) end
  end
end

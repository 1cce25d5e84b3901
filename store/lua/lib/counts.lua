-- Verdicts by kind, reason and customer: see store/figures/counts.py. An hour's key is not among KEYS, but
-- it has their hash tag.

local HOURS_KEPT, HOUR_MS = 90 * 24, 3600000
local OTHER, CUSTOMER_LENGTH = '(other)', 64
local DELIVERED = ':delivered' -- Ends the key of an hour's blocks that came too late.
local MAX_TOTALS, MAX_IN_AN_HOUR = 300, 5000 -- Fields. Beyond them, only blocks name a new customer.
local MAX_NAMED_BLOCKS, MAX_OTHER_BLOCKS = 300, 10000
local LEAD = 1.1 -- A field needs this many times another's blocks to take its place.

local function is_block(kind)
  return string.find(kind, '^spam|') or string.find(kind, '^unsure|shadow|')
end

local function has_room(key, field, most)
  return call('HEXISTS', key, field) == 1 or call('HLEN', key) < most
end

-- Move a field's count to (other), which therefore never falls.
local function unname(field, blocks)
  call('HINCRBY', K.counts, string.match(field, '^.-|.-|') .. OTHER, number_in(K.counts, field))
  call('HDEL', K.counts, field)
  call('ZREM', K.named_blocks, field)
  call('ZADD', K.other_blocks, blocks, field)
end

-- Return the blocks that an unnamed field has had, and take it off their ranking. When that is full,
-- a new field inherits the lowest count, so a busy one always rises: the Space-Saving algorithm.
local function take_other_blocks(field)
  local blocks = call('ZSCORE', K.other_blocks, field)
  if blocks then
    call('ZREM', K.other_blocks, field)
    return blocks
  end
  return call('ZCARD', K.other_blocks) >= MAX_OTHER_BLOCKS and call('ZPOPMIN', K.other_blocks)[2] or 0
end

-- Add blocks to a field's rank, and return whether the field is among those that the totals name.
local function rank_blocks(field, amount)
  local named = call('ZSCORE', K.named_blocks, field)
  local blocks = (named or take_other_blocks(field)) + amount
  if not named and call('ZCARD', K.named_blocks) >= MAX_NAMED_BLOCKS then
    local last, fewest = unpack(call('ZRANGE', K.named_blocks, 0, 0, 'WITHSCORES'))
    if blocks <= LEAD * fewest then
      call('ZADD', K.other_blocks, blocks, field)
      return false
    end
    unname(last, fewest)
  end
  call('ZADD', K.named_blocks, blocks, field)
  return true
end

local function add_counts(counts, now)
  for _, counted in ipairs(counts.verdicts) do
    local hour, name, kind, customer, amount = unpack(counted)
    local field, is_nobody, blocks = kind .. customer, customer == '' or customer == OTHER, is_block(kind)
    local always_named = is_nobody or blocks and rank_blocks(field, amount)
    local is_named = always_named or not blocks and has_room(K.counts, field, MAX_TOTALS)
    call('HINCRBY', K.counts, is_named and field or kind .. OTHER, amount)
    if hour >= math.floor(now / HOUR_MS) - HOURS_KEPT then
      local key = K.counts .. ':' .. name
      is_named = always_named or has_room(key, field, blocks and 2 * MAX_IN_AN_HOUR or MAX_IN_AN_HOUR)
      call('ZADD', K.count_hours, 'NX', hour, name)
      call('HINCRBY', key, is_named and field or kind .. OTHER, amount)
    end
  end
  for id, hits in pairs(counts.hits) do
    if call('HEXISTS', K.rules, id) == 1 then call('HINCRBY', K.rule_hits, id, hits) end
  end
end

local function drop_hour(name)
  call('UNLINK', K.counts .. ':' .. name, K.counts .. ':' .. name .. DELIVERED)
  call('ZREM', K.count_hours, name)
end

local function expire_counts(now)
  local last = math.floor(now / HOUR_MS) - HOURS_KEPT - 1
  for _, name in ipairs(call('ZRANGEBYSCORE', K.count_hours, '-inf', last, 'LIMIT', 0, 100)) do drop_hour(name) end
end

-- Drop the oldest hours, until the others have at most this many fields.
local function trim_counts(most)
  for _, name in ipairs(call('ZREVRANGE', K.count_hours, 0, -1)) do
    if most < 0 then drop_hour(name) else most = most - call('HLEN', K.counts .. ':' .. name) end
  end
end

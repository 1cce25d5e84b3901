-- Count verdicts in hashes whose fields are "VERDICT|REASON|CUSTOMER": one hash of totals, and one for each
-- hour. See store/figures/counts.py. The hourly keys are not passed in KEYS, which works on a cluster because
-- they have the same hash tag as the other keys.

local HOURS_KEPT, HOUR_MS = 90 * 24, 3600000
local OTHER, CUSTOMER_LENGTH = '(other)', 64
-- Each hour has a hash of verdict counts. Appending `DELIVERED` to its key names a second hash,
-- which counts the `spam` verdicts that came after a gateway had already delivered the message.
local DELIVERED = ':delivered'
-- Verdicts are counted per customer, in one hash of totals and in one hash for each hour.
-- `MAX_TOTALS` and `MAX_IN_AN_HOUR` limit the fields of those hashes. In a full hash, a verdict
-- that would need a new field is counted under the customer "(other)". Blocked messages are the
-- exception: they can still get a new field.
local MAX_TOTALS, MAX_IN_AN_HOUR = 300, 5000
local MAX_NAMED_BLOCKS, MAX_OTHER_BLOCKS = 300, 10000
-- The hash of total verdict counts has at most `MAX_NAMED_BLOCKS` fields that count a named
-- customer's blocked messages. When all are taken, another customer replaces the one with the
-- fewest blocked messages only if it has more than `LEAD` times as many.
local LEAD = 1.1

local function is_block(kind)
  return string.find(kind, '^spam|') or string.find(kind, '^unsure|shadow|')
end

local function has_room(key, field, most)
  return call('HEXISTS', key, field) == 1 or call('HLEN', key) < most
end

-- Stop counting a customer by name in one field of the total verdict counts. The count is added to
-- the matching field of the customer "(other)", so the sum stays the same. The sorted set
-- `other_blocks` remembers `blocks`, the number of blocked messages in the removed field, so that
-- the customer can earn its field back later.
local function unname(field, blocks)
  call('HINCRBY', K.counts, string.match(field, '^.-|.-|') .. OTHER, number_in(K.counts, field))
  call('HDEL', K.counts, field)
  call('ZREM', K.named_blocks, field)
  call('ZADD', K.other_blocks, blocks, field)
end

-- Remove a customer's field from `other_blocks`, and return how many blocked messages it had. That
-- sorted set tracks the blocked messages of the customers that are counted under "(other)".
--
-- If the field is not in the set, return 0. But if the set is also full, remove its lowest field
-- and return that field's count. The newcomer inherits the count, so that a busy newcomer is not
-- pushed out at once. This is the Space-Saving algorithm.
local function take_other_blocks(field)
  local blocks = call('ZSCORE', K.other_blocks, field)
  if blocks then
    call('ZREM', K.other_blocks, field)
    return blocks
  end
  return call('ZCARD', K.other_blocks) >= MAX_OTHER_BLOCKS and call('ZPOPMIN', K.other_blocks)[2] or 0
end

-- Add `amount` blocked messages to the ranking of customers by blocked messages. `field` is
-- "VERDICT|REASON|CUSTOMER". Return whether it now ranks high enough for the total verdict counts
-- to name the customer, rather than count these messages under "(other)".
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

-- Delete the oldest hours' verdict counts, so that the remaining hourly hashes have about `most`
-- fields in all. Only whole hours are deleted, so the total can exceed `most` by up to one hour's
-- fields.
local function trim_counts(most)
  for _, name in ipairs(call('ZREVRANGE', K.count_hours, 0, -1)) do
    if most < 0 then drop_hour(name) else most = most - call('HLEN', K.counts .. ':' .. name) end
  end
end

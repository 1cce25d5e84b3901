-- Keep retention within the server's memory, so that producers are not refused.
--
-- K.memory has `looked_at` and `records`, the time of the last look and the records kept then;
-- `short_at`, when memory was last short; and `fit_to`, for lib/shares.lua. Where INFO is forbidden,
-- `room` is what the records and the backlog took when the server was full, and `first_room` is
-- the same at the start of that spell.

local LOOK_EVERY_MS, DROPPED_AT_ONCE, DROPS = 20, 100, 100
local SMALLEST_SERVER, USUAL_SERVER = 16 * MB, 64 * MB

-- The bytes to keep free, for waiting messages and for snapshots. Since this grows with the records,
-- the namespaces on one server come to equal shares.
local function headroom(max, records)
  return math.max(records / 3, math.min(max / 4, 64 * MB))
end

-- The bytes of records that always stay, since callers read their verdicts there.
local function least_records(max)
  return math.max(MB, math.min(max / 10, 50 * MB))
end

-- Drop the oldest records while `must_drop(their bytes)`. Return whether more must go.
local function drop_records_while(max, must_drop)
  local each = records_bytes() / math.max(1, index_size())
  for _ = 1, DROPS do
    local bytes = each * index_size()
    if bytes <= least_records(max) or not must_drop(bytes) then return false end
    drop_records(0, 0, math.min(DROPPED_AT_ONCE, math.ceil(MB / 4 / each)))
    set_figure('retention_shortened', 1)
  end
  return true
end

local function fit_to_limit(now, max, used, evicts)
  local wanted = headroom(max, records_bytes())
  -- Each snapshot frees much room for a while, so only ample room ends the shortage.
  if max - used > 2 * wanted or index_size() >= limit('retention_messages') then
    set_figure('retention_shortened', 0)
  end
  if max - used >= wanted then return false end

  local parts, evictable = memory_parts(used, evicts)
  -- The backlog is about to go, and is no reason to drop records. But they must not outgrow a full server.
  local passing, had = parts.backlog + evictable, number_in(K.memory, 'records')
  local is_in_vain = parts.others - evictable + parts.unread >= max
  if not is_in_vain and max - used + passing < wanted then
    call('HSET', K.memory, 'short_at', now, 'fit_to', math.max(max, SMALLEST_SERVER))
  end
  return drop_records_while(max, function(bytes)
    local free = max - select(2, server_memory())
    if free + evictable < 0 and had > 0 and index_size() > had then return true end
    return not is_in_vain and free + passing < headroom(max, bytes)
  end)
end

-- Without INFO, only a refused write shows the limit. The records then give up a quarter of their
-- room. If that does not help they give up more, but no more than about half in one spell.
local function fit_to_refusals(now, looked_at)
  local room = tonumber(call('HGET', K.memory, 'room'))
  if number_in(K.memory, 'refused_at') > looked_at then
    local held = records_bytes() + stream_bytes()
    if now - number_in(K.memory, 'short_at') > 2 * FULL_FOR_MS then call('HSET', K.memory, 'first_room', held) end
    room = math.max(held, number_in(K.memory, 'first_room') * 2 / 3)
    call('HSET', K.memory, 'room', room, 'short_at', now, 'fit_to', math.max(room, USUAL_SERVER))
  end
  return room ~= nil and drop_records_while(room, function(bytes) return bytes > 0.75 * room end)
end

local function forget_shortage()
  call('HDEL', K.memory, 'short_at', 'fit_to', 'room', 'first_room')
  set_figure('retention_shortened', 0)
end

-- Drop the oldest records if memory is short, given what `server_memory` returns.
-- Return whether more must go.
local function fit_memory(now, max, used, evicts)
  local known = to_table(call('HGETALL', K.memory))
  local is_long_ago = known.short_at and now - known.short_at > 1000 * limit('retention_s')
  if is_long_ago or max and max ~= tonumber(known.max_bytes) then forget_shortage() end
  local has_more = false
  if not max then
    call('HDEL', K.memory, 'max_bytes')
    has_more = fit_to_refusals(now, tonumber(known.looked_at) or now - FULL_FOR_MS)
  else
    call('HSET', K.memory, 'max_bytes', max)
    has_more = max > 0 and fit_to_limit(now, max, used, evicts)
  end
  call('HSET', K.memory, 'looked_at', now, 'records', index_size())
  return has_more
end

-- For commits, which can fill a small server between two heartbeats.
local function fit_memory_if_due(now)
  local max, looked_at = unpack(call('HMGET', K.memory, 'max_bytes', 'looked_at'))
  if max == '0' or not looked_at or now - looked_at < LOOK_EVERY_MS then return end
  if max then fit_memory(now, server_memory()) else fit_memory(now) end
end

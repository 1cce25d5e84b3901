-- Delete the oldest records when Redis runs short of memory, so that Redis does not refuse new messages.
--
-- The state is kept in these fields of the hash K.memory:
--   `looked_at`, `records`: the Unix ms of the last check, and the number of records at that time
--   `short_at`: the Unix ms at which memory was last short
--   `fit_to`: the memory size from which lib/shares.lua computes limits for data other than records
--   `room`: the bytes that the records and the backlog took when Redis was last full. It is used
--     only on a server that forbids the INFO command.
--   `first_room`: the value of `room` when the current shortage began

local LOOK_EVERY_MS, DROPPED_AT_ONCE, DROPS = 20, 100, 100
local SMALLEST_SERVER, USUAL_SERVER = 16 * MB, 64 * MB

-- Return how many bytes of Redis's memory to keep free, for waiting messages and for snapshots. The amount
-- grows with `records`, the size of this namespace's records. So when namespaces share a server, the one with
-- the most records wants the most free memory, and is the first to delete records. That evens out their
-- sizes.
local function headroom(max, records)
  return math.max(records / 3, math.min(max / 4, 64 * MB))
end

-- Return the size in bytes below which the records are never trimmed, even if memory is still short. The
-- newest records must stay, because clients read their verdicts from them.
local function least_records(max)
  return math.max(MB, math.min(max / 10, 50 * MB))
end

-- Delete the oldest records for as long as `must_drop(bytes)` is true, where `bytes` is the size of the
-- remaining records. One call deletes a limited number. Return whether more records must be deleted.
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
  -- The metric `retention_shortened` says that records are being deleted early to save memory.
  -- Clear it only once twice the wanted amount of memory is free. Each new snapshot frees a lot of
  -- memory for a short time, which should not count as the end of the shortage.
  if max - used > 2 * wanted or index_size() >= limit('retention_messages') then
    set_figure('retention_shortened', 0)
  end
  if max - used >= wanted then return false end

  local parts, evictable = memory_parts(used, evicts)
  -- When deciding whether to delete records, count the memory of the input backlog as free, because
  -- the workers will soon release it. But while Redis is over `maxmemory`, still delete enough old
  -- records to keep the number of records from growing.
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

-- Delete records on a server that forbids INFO. On such a server, a refused write is the only sign that Redis
-- is full. After a refusal, delete about a quarter of the records. If writes are still refused, delete more,
-- up to about half of the records in one shortage. Return whether more records must be deleted.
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

-- Delete the oldest records if Redis is short of memory. `max`, `used` and `evicts` are the results of
-- `server_memory`. Return whether more records must be deleted.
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

-- Delete the oldest records if Redis is short of memory, checking at most once in `LOOK_EVERY_MS`. Workers
-- run this between heartbeats, because their commits can fill a small server in that time.
local function fit_memory_if_due(now)
  local max, looked_at = unpack(call('HMGET', K.memory, 'max_bytes', 'looked_at'))
  if max == '0' or not looked_at or now - looked_at < LOOK_EVERY_MS then return end
  if max then fit_memory(now, server_memory()) else fit_memory(now) end
end

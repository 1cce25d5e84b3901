-- Find out how much memory Redis has, and what is using it. The sizes of smsfilter's keys are estimates.
--
-- The hash K.memory has these fields, besides those that lib/fitting.lua describes:
--   `max_bytes`: Redis's `maxmemory`, if INFO reports it
--   `refused_at`: the Unix ms at which Redis last refused a write for lack of memory
--   `parts`: while Redis is full, the result of `memory_parts` as JSON

local MB = 2 ^ 20
-- Redis counts as full for `FULL_FOR_MS` milliseconds after it refuses a write. A worker tries a test write
-- every second, so a Redis that stays full refuses another write before this time is up.
local FULL_FOR_MS = 2500
local RECORD_OVERHEAD, SHORTEST_RECORD, VERDICT_BYTES, ENTRY_BYTES, LESSON_BYTES = 140, 120, 60, 60, 200
-- The sizes of records and of snapshot chunks are multiplied by these factors, because Redis's allocator
-- rounds sizes up.
local RECORD_ROUNDING, CHUNK_ROUNDING = 1.15, 1.25

-- Return one section of Redis's INFO as text, or nil if the command is forbidden.
local function server_info(section)
  local reply = redis.pcall('INFO', section)
  return type(reply) == 'string' and reply or nil
end

-- Return three values: Redis's `maxmemory`, the bytes in use that count towards it, and whether Redis may
-- evict keys that have a TTL. `maxmemory` is 0 if there is no limit, and nil if INFO does not report it.
local function server_memory()
  local info = server_info('memory') or ''
  local function number(name)
    local _, at = string.find(info, '\n' .. name .. ':', 1, true)
    return at and tonumber(string.match(info, '%d+', at))
  end
  local used = number('used_memory')
  if not used then return nil end
  local evicts = string.find(info, 'maxmemory_policy:volatile', 1, true) ~= nil
  return number('maxmemory'), used - (number('mem_not_counted_for_evict') or 0), evicts
end

-- Estimate the bytes that the records take, including their items in the expiry index and their entries in
-- the verdict stream. A message's id is counted three times, because it is stored in all three places.
local function records_bytes()
  local size = index_size()
  if size == 0 then return 0 end
  local ids = index_newest(20)
  local json = math.max(meter_since(K.records_meter, index_oldest_ms()), SHORTEST_RECORD * size)
  return RECORD_ROUNDING * json + size * (RECORD_OVERHEAD + 3 * size_of(ids) / math.max(1, #ids))
end

-- Estimate two sizes in bytes: the input entries that are waiting for the workers, and the input entries and
-- verdicts that are kept only because other consumer groups have not finished them.
local function stream_bytes()
  local length = call('XLEN', K.input)
  local bytes = math.max(meter_bytes(K.input_meter), ENTRY_BYTES * length)
  local backlog = length > 0 and bytes * math.min(1, workers_group(readers(K.input)).behind / length) or 0
  local reader = slowest(readers(K.verdicts))
  return backlog, bytes - backlog + VERDICT_BYTES * (reader and reader.behind or 0)
end

local function model_bytes()
  local first = call('XRANGE', K.log, '-', '+', 'COUNT', 1)[1]
  local bytes = first and LESSON_BYTES * (number_in(K.state, 'total') - to_table(first[2]).total) or 0
  for _, manifest in pairs(to_table(call('HGETALL', K.snapshots))) do
    bytes = bytes + CHUNK_ROUNDING * (tonumber(string.match(manifest, '"size":(%d+)')) or 0)
  end
  return bytes
end

local function lesser_bytes()
  local rows = 0
  for _, key in ipairs({K.rows, K.older_rows, K.taught, K.older_taught}) do rows = rows + call('HLEN', key) end
  local newest_hour = call('ZREVRANGE', K.count_hours, 0, 0)[1]
  local items = {
    rows = rows,
    counts = newest_hour and call('ZCARD', K.count_hours) * call('HLEN', K.counts .. ':' .. newest_hour) or 0,
    campaigns = call('HLEN', K.campaigns),
    dead_bytes = meter_bytes(K.dead_meter),
    early_labels = call('ZCARD', K.early),
    history = call('XLEN', K.history),
    released = call('XLEN', K.released),
  }
  local bytes = 0
  for kind, number in pairs(items) do bytes = bytes + number * SHARES[kind][2] end
  return bytes
end

local function share_with_a_ttl()
  local all, expiring = 0, 0
  for keys, expires in string.gmatch(server_info('keyspace') or '', 'keys=(%d+),expires=(%d+)') do
    all, expiring = all + keys, expiring + expires
  end
  return expiring / math.max(1, all)
end

-- Estimate what is using Redis's memory. Return the bytes for each kind of data, as in
-- `store.server.memory.Parts`, and the bytes of other applications' keys that Redis could evict.
local function memory_parts(used, evicts)
  local parts = {retention = records_bytes() + lesser_bytes(), model = model_bytes()}
  parts.backlog, parts.unread = stream_bytes()
  if not used then return parts, 0 end
  parts.others = math.max(0, used - parts.retention - parts.model - parts.backlog - parts.unread)
  return parts, evicts and parts.others * share_with_a_ttl() or 0
end

-- Write Redis's memory limit and use to the metrics, and return whether Redis is full. If it is, also store
-- an estimate of what is using the memory.
local function write_memory(now)
  local max, used, evicts = server_memory()
  local is_full = now - number_in(K.memory, 'refused_at') < FULL_FOR_MS
  if max == 0 then
    max, is_full = nil, false
  elseif max then
    -- Redis can refuse a write while it is still just under `maxmemory`, because the write itself needs room.
    -- So Redis can count as full even though a little memory is free.
    local free = max - used
    is_full = is_full and free < math.min(max / 5, 8 * MB) or not evicts and free < math.min(max / 100, MB)
  end
  set_figure('memory_max_bytes', max and string.format('%d', max))
  set_figure('memory_used_bytes', max and string.format('%d', used))
  set_figure('memory_full', is_full and 1 or 0)
  if is_full then
    call('HSET', K.memory, 'parts', cjson.encode((memory_parts(used, evicts))))
  else
    call('HDEL', K.memory, 'parts')
  end
  return is_full
end

local function id_parts(id)
  local ms, sequence = string.match(id, '(%d+)-(%d+)')
  return tonumber(ms), tonumber(sequence)
end

local function is_before(a, b)
  local a_ms, a_sequence = id_parts(a)
  local b_ms, b_sequence = id_parts(b)
  return a_ms < b_ms or (a_ms == b_ms and a_sequence < b_sequence)
end

local function first_id(stream, from)
  local entry = call('XRANGE', stream, from, '+', 'COUNT', 1)[1]
  return entry and entry[1]
end

local function undelivered(stream, lag, next_id)
  if not next_id then return 0 end
  local length, first = call('XLEN', stream), first_id(stream, '-')
  if next_id == first then return length end
  if lag then return math.max(1, math.min(lag, length)) end
  -- Redis does not report a consumer group's lag after some trims and restarts. In that case, estimate the
  -- number of undelivered entries from the times in the stream ids.
  local last_ms = id_parts(call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1][1])
  return math.ceil(length * (last_ms - id_parts(next_id) + 1) / (last_ms - id_parts(first) + 1))
end

-- Return a table for each consumer group of a stream, with the group's `name`, the number of entries that it
-- has not acknowledged (`behind`), and the id of the oldest such entry (`oldest`).
local function readers(stream)
  local found = {}
  if call('EXISTS', stream) == 0 then return found end
  for i, fields in ipairs(call('XINFO', 'GROUPS', stream)) do
    local group = to_table(fields)
    local next_id = first_id(stream, '(' .. group['last-delivered-id'])
    found[i] = {
      name = group.name,
      stream = stream,
      behind = group.pending + undelivered(stream, group.lag, next_id),
      oldest = group.pending > 0 and call('XPENDING', stream, group.name)[2] or next_id,
    }
  end
  return found
end

local function slowest(groups)
  local found
  for _, group in ipairs(groups) do
    if group.oldest and (not found or is_before(group.oldest, found.oldest)) then found = group end
  end
  return found
end

local function stream_info(stream)
  return to_table(call('XINFO', 'STREAM', stream))
end

-- Repair `entries-read`, the counter from which Redis computes a consumer group's lag. The counter is unknown
-- for a group created at `$`, and can be wrong after a restart. Only groups that have read to the end of the
-- stream are repaired, because their true count is known: every entry that was ever added.
local function mend_lags(stream)
  if call('EXISTS', stream) == 0 then return end
  local info
  for _, fields in ipairs(call('XINFO', 'GROUPS', stream)) do
    local group = to_table(fields)
    info = info or stream_info(stream)
    local at, added = group['last-delivered-id'], info['entries-added']
    if group['entries-read'] ~= added and not is_before(at, info['last-generated-id']) then
      call('XGROUP', 'SETID', stream, group.name, at, 'ENTRIESREAD', added)
    end
  end
end

local function unpublished_lessons()
  return number_in(K.state, 'total') - number_in(K.state, 'published_total')
end

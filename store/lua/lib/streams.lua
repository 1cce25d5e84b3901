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
  -- Redis does not know the lag after some trims and restarts: estimate it from the times.
  local last_ms = id_parts(call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1][1])
  return math.ceil(length * (last_ms - id_parts(next_id) + 1) / (last_ms - id_parts(first) + 1))
end

-- For each consumer group: its name, the entries it has not finished, and the oldest one's id.
local function readers(stream)
  local found = {}
  if call('EXISTS', stream) == 0 then return found end
  for i, fields in ipairs(call('XINFO', 'GROUPS', stream)) do
    local group = to_table(fields)
    local next_id = first_id(stream, '(' .. group['last-delivered-id'])
    found[i] = {
      name = group.name,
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

-- The workers' view of the input. With no group yet, all of it waits.
local function workers_group(groups)
  for _, group in ipairs(groups) do
    if group.name == GROUP then return group end
  end
  return {name = GROUP, behind = call('XLEN', K.input), oldest = first_id(K.input, '-'), absent = true}
end

local function unpublished_lessons()
  return number_in(K.state, 'total') - number_in(K.state, 'published_total')
end

local function log_entry(position)
  local entry = call('XRANGE', K.log, position .. '-0', position .. '-0')[1]
  return entry and to_table(entry[2])
end

-- Return whether the log in Redis continues from a worker's cursor. The position alone cannot show that,
-- because after a flush or a failover the same positions can hold different entries. So the cursor's `chain`,
-- a hash of all the entries that the worker has applied, must match the log's too.
local function is_in_history(cursor)
  local position, chain, skips = unpack(cursor)
  if skips ~= number_in(K.state, 'skips') then return false end
  if position == number_in(K.state, 'head') then return chain == call('HGET', K.state, 'chain') end
  local following = log_entry(position + 1)
  return following ~= nil and following.previous == chain
end

local FORKED = 'FORKED the log in Redis does not continue from the model that this worker holds'

local function append(content, steps)
  local previous = call('HGET', K.state, 'chain')
  local chain = redis.sha1hex(previous .. content)
  local position = number_in(K.state, 'head') + 1
  local total = number_in(K.state, 'total') + steps
  call('XADD', K.log, position .. '-0', 'version', LOG_VERSION,
    'previous', previous, 'chain', chain, 'total', total, 'content', content)
  call('HSET', K.state, 'head', position, 'chain', chain, 'total', total)
  return position
end

local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function to_table(pairs_in_a_row)
  local fields = {}
  for i = 1, #pairs_in_a_row, 2 do fields[pairs_in_a_row[i]] = pairs_in_a_row[i + 1] end
  return fields
end

local function number_in(key, field)
  return tonumber(call('HGET', key, field)) or 0
end

local function count(total, amount)
  if amount > 0 then call('HINCRBY', K.metrics, total, amount) end
end

-- Set a field of the metrics hash. If `value` is nil, delete the field, so that an undefined figure is absent
-- rather than 0.
local function set_figure(name, value)
  if value then call('HSET', K.metrics, name, value) else call('HDEL', K.metrics, name) end
end

-- Return the value of a limit that all workers share, such as `retention_s`. Until a worker has stored the
-- settings, return a number so large that nothing is limited.
local function limit(name)
  return tonumber(call('HGET', K.settings, name)) or 2 ^ 40
end

-- Put items at the head of a list, and keep only the newest `most`.
local function push_newest(key, items, most)
  if #items == 0 then return end
  call('LPUSH', key, unpack(items))
  call('LTRIM', key, 0, most - 1)
end

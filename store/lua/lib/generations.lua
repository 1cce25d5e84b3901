-- A bounded map as two hashes: when the newer is full, it takes the place of the older.
-- So it keeps at least the last `retention_rows` fields that were written, and at most twice that.
-- On a server that is short of memory it keeps fewer.

local function recall(newer, older, fields)
  local values = call('HMGET', newer, unpack(fields))
  if call('EXISTS', older) == 1 then
    for i, value in ipairs(call('HMGET', older, unpack(fields))) do values[i] = values[i] or value end
  end
  return values
end

local function remember(newer, older, fields_and_values)
  if #fields_and_values == 0 then return end
  if call('HLEN', newer) >= within_share('rows', limit('retention_rows')) then
    call('UNLINK', older)
    call('RENAME', newer, older)
  end
  call('HSET', newer, unpack(fields_and_values))
end

-- Drop the generations that grew too large before memory ran short, the older one first.
local function trim_generations(newer, older)
  local most = 3 * within_share('rows', math.huge) -- Each can pass its limit by one write.
  if call('HLEN', newer) + call('HLEN', older) > most then call('UNLINK', older) end
  if call('HLEN', newer) > most then call('UNLINK', newer) end
end

-- A map of limited size, stored as two Redis hashes. Writes go to the newer hash. When the newer hash has
-- `retention_rows` fields, it replaces the older hash, and an empty one is started. So the map keeps at least
-- the last `retention_rows` fields that were written, and at most twice as many. It keeps fewer if Redis is
-- short of memory.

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

-- Shrink a map that is stored as two hashes, `newer` and `older`, to its share of Redis's memory.
-- If the map is too large, delete `older`, and then `newer` if that alone is still too large. A map
-- can be too large because its share is enforced only after Redis has run short of memory.
local function trim_generations(newer, older)
  -- The map's two hashes together may hold three times the limit of one hash. Twice would be too
  -- strict: `remember` checks the limit before it writes a batch of fields, so each hash can exceed
  -- the limit by one batch.
  local most = 3 * within_share('rows', math.huge)
  if call('HLEN', newer) + call('HLEN', older) > most then call('UNLINK', older) end
  if call('HLEN', newer) > most then call('UNLINK', newer) end
end

-- A bounded map as two hashes: when the newer is full, it takes the place of the older.
-- So it keeps at least the last `retention_rows` fields that were written, and at most twice that.

local function recall(newer, older, fields)
  local values = call('HMGET', newer, unpack(fields))
  if call('EXISTS', older) == 1 then
    for i, value in ipairs(call('HMGET', older, unpack(fields))) do values[i] = values[i] or value end
  end
  return values
end

local function remember(newer, older, fields_and_values)
  if #fields_and_values == 0 then return end
  if call('HLEN', newer) >= limit('retention_rows') then
    call('UNLINK', older)
    call('RENAME', newer, older)
  end
  call('HSET', newer, unpack(fields_and_values))
end

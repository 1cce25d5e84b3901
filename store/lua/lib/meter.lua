-- A meter says how many bytes were added to something that drops its oldest items first.
-- It is a sorted set of checkpoints: a time in ms, scored by all the bytes added up to then.
-- The first checkpoint is the base: what was added up to then no longer counts.

local METER_STEP = 32 * 1024 -- A checkpoint moves on until it has this much, so a meter is small.

local function checkpoints(meter, from, to)
  local flat, found = call('ZRANGE', meter, from, to, 'WITHSCORES'), {}
  for i = 1, #flat, 2 do found[#found + 1] = {ms = flat[i], bytes = tonumber(flat[i + 1])} end
  return found
end

local function meter_add(meter, ms, bytes)
  local before, last = unpack(checkpoints(meter, -2, -1))
  if not before then return call('ZADD', meter, 0, 0, bytes, ms) end
  last = last or before
  if last ~= before and last.bytes - before.bytes < METER_STEP then call('ZREM', meter, last.ms) end
  call('ZADD', meter, last.bytes + bytes, math.max(ms, tonumber(last.ms)))
end

local function meter_bytes(meter)
  local base, last = checkpoints(meter, 0, 0)[1], checkpoints(meter, -1, -1)[1]
  return base and last.bytes - base.bytes or 0
end

-- Return about how many bytes were added from this time on.
local function meter_since(meter, ms)
  local low, high = 0, call('ZCARD', meter) - 1
  if high < 0 then return 0 end
  while low < high do -- Find the last checkpoint before that time.
    local middle = math.ceil((low + high) / 2)
    if tonumber(checkpoints(meter, middle, middle)[1].ms) < ms then low = middle else high = middle - 1 end
  end
  return checkpoints(meter, -1, -1)[1].bytes - checkpoints(meter, low, low)[1].bytes
end

-- Stop counting what was added before this time.
local function meter_drop(meter, ms)
  local following = checkpoints(meter, 1, 1)[1]
  while following and tonumber(following.ms) < ms do
    call('ZPOPMIN', meter)
    following = checkpoints(meter, 1, 1)[1]
  end
end

-- Return the time from which items may stay, for at most this many bytes to be left.
local function meter_keep_from(meter, most)
  while meter_bytes(meter) > most do call('ZPOPMIN', meter) end
  local base = checkpoints(meter, 0, 0)[1]
  return base and base.ms + 1 or 0
end

local function size_of(strings)
  local bytes = 0
  for i = 1, #strings do bytes = bytes + #strings[i] end
  return bytes
end

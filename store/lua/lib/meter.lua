-- A meter tracks the size in bytes of a collection whose oldest items are deleted first, such as a stream. It
-- is a sorted set of checkpoints. Each member is a time in Unix ms, and its score is the cumulative number of
-- bytes that had been written by then. Checkpoints are dropped as their items are deleted, so the first score
-- marks where the kept data begins. With scores from 300 to 1,000, the collection holds 700 bytes.

-- A meter tracks a collection's size as a sorted set of checkpoints: (time, bytes written so far).
-- To keep the set small, checkpoints are about `METER_STEP` bytes apart. The newest one is updated
-- in place until it is that far ahead of the one before it.
local METER_STEP = 32 * 1024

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

-- Return about how many bytes have been added to the measured collection since the time `ms`.
local function meter_since(meter, ms)
  local low, high = 0, call('ZCARD', meter) - 1
  if high < 0 then return 0 end
  while low < high do -- Find the last checkpoint before the time `ms`, by binary search.
    local middle = math.ceil((low + high) / 2)
    if tonumber(checkpoints(meter, middle, middle)[1].ms) < ms then low = middle else high = middle - 1 end
  end
  return checkpoints(meter, -1, -1)[1].bytes - checkpoints(meter, low, low)[1].bytes
end

-- Stop counting the bytes that were added before the time `ms`, because those items have been deleted.
local function meter_drop(meter, ms)
  local following = checkpoints(meter, 1, 1)[1]
  while following and tonumber(following.ms) < ms do
    call('ZPOPMIN', meter)
    following = checkpoints(meter, 1, 1)[1]
  end
end

-- Return a time in Unix ms, such that deleting the collection's items older than that time leaves
-- at most `most` bytes. The meter, which tracks the collection's size, stops counting those items
-- at once, so the caller must delete them.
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

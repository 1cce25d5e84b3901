-- The expiry index: a list with an item "<Unix ms> <id>" for each message, added with its verdict.
-- Only this file knows that format.

local TIME_DIGITS = 13

local function time_of(item)
  return tonumber(string.sub(item, 1, TIME_DIGITS))
end

local function ids_of(items)
  for i = 1, #items do items[i] = string.sub(items[i], TIME_DIGITS + 2) end
  return items
end

local function index_add(ids, now)
  local stamp, items = string.format('%0' .. TIME_DIGITS .. 'd ', now), {}
  for i = 1, #ids do items[i] = stamp .. ids[i] end
  call('RPUSH', K.order, unpack(items))
end

local function index_size()
  return call('LLEN', K.order)
end

local function index_oldest_ms()
  local item = call('LINDEX', K.order, 0)
  return item and time_of(item)
end

local function index_newest(count)
  return ids_of(call('LRANGE', K.order, -count, -1))
end

-- An item's position counts those that have been removed too, so it never changes.
local function index_page(before, count)
  local removed = number_in(K.state, 'expired')
  local stop = math.min(index_size(), (before or math.huge) - removed)
  if stop <= 0 then return {removed, {}, 0} end
  local start = math.max(0, stop - count)
  local items = call('LRANGE', K.order, start, stop - 1)
  local oldest_ms = time_of(items[1])
  return {removed + start, ids_of(items), oldest_ms}
end

-- Remove and return up to `most` ids: those beyond the newest `keep`, or from before `keep_from`.
local function index_pop(keep, keep_from, most)
  local excess = math.max(0, math.min(index_size() - keep, most))
  local oldest = call('LINDEX', K.order, excess)
  if oldest and time_of(oldest) < keep_from then
    for _, item in ipairs(call('LRANGE', K.order, excess, most - 1)) do
      if time_of(item) >= keep_from then break end
      excess = excess + 1
    end
  end
  if excess == 0 then return {} end
  call('HINCRBY', K.state, 'expired', excess)
  return ids_of(call('LPOP', K.order, excess))
end

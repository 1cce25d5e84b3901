-- The expiry index: a list with an item "<Unix ms> <id>" for each message, added with its verdict.
-- Only this file knows that format.
--
-- An item's position counts those that have been removed too, so it never changes. A message that
-- takes a report's id therefore leaves the report's item in the list. K.reindexed has the position
-- of the one item that counts for such an id.

local TIME_DIGITS, NOWHERE = 13, -1

local function time_of(item)
  return tonumber(string.sub(item, 1, TIME_DIGITS))
end

local function index_size()
  return call('LLEN', K.order)
end

-- Return the ids of items that start at this position. An item that no longer counts gives ''.
local function ids_of(items, first)
  for i = 1, #items do items[i] = string.sub(items[i], TIME_DIGITS + 2) end
  if #items > 0 and call('EXISTS', K.reindexed) == 1 then
    for i, position in ipairs(call('HMGET', K.reindexed, unpack(items))) do
      if position and tonumber(position) ~= first + i - 1 then items[i] = '' end
    end
  end
  return items
end

local function without_blanks(ids)
  local kept = {}
  for i = 1, #ids do
    if ids[i] ~= '' then kept[#kept + 1] = ids[i] end
  end
  return kept
end

-- Stop counting the item that this id has. The next item that is added for the id counts instead.
local function index_disown(id)
  call('HSET', K.reindexed, id, NOWHERE)
end

local function index_add(ids, now)
  local stamp, items = string.format('%0' .. TIME_DIGITS .. 'd ', now), {}
  for i = 1, #ids do items[i] = stamp .. ids[i] end
  local size = call('RPUSH', K.order, unpack(items))
  if call('EXISTS', K.reindexed) == 0 then return end
  local first = number_in(K.state, 'expired') + size - #ids
  for i, position in ipairs(call('HMGET', K.reindexed, unpack(ids))) do
    if position then call('HSET', K.reindexed, ids[i], first + i - 1) end
  end
end

local function index_oldest_ms()
  local item = call('LRANGE', K.order, 0, 0)[1] -- Producers may not use LINDEX.
  return item and time_of(item)
end

local function index_newest(count)
  local items = call('LRANGE', K.order, -count, -1)
  return without_blanks(ids_of(items, number_in(K.state, 'expired') + index_size() - #items))
end

local function index_page(before, count)
  local removed = number_in(K.state, 'expired')
  local stop = math.min(index_size(), (before or math.huge) - removed)
  if stop <= 0 then return {removed, {}, 0} end
  local start = math.max(0, stop - count)
  local items = call('LRANGE', K.order, start, stop - 1)
  local oldest_ms = time_of(items[1])
  return {removed + start, ids_of(items, removed + start), oldest_ms}
end

-- Remove up to `most` items: those beyond the newest `keep`, or from before `keep_from`.
-- Return the ids whose records end with them, and how many items were removed.
local function index_pop(keep, keep_from, most)
  local excess = math.max(0, math.min(index_size() - keep, most))
  local oldest = call('LINDEX', K.order, excess)
  if oldest and time_of(oldest) < keep_from then
    for _, item in ipairs(call('LRANGE', K.order, excess, most - 1)) do
      if time_of(item) >= keep_from then break end
      excess = excess + 1
    end
  end
  if excess == 0 then return {}, 0 end
  local first = call('HINCRBY', K.state, 'expired', excess) - excess
  local ids = without_blanks(ids_of(call('LPOP', K.order, excess), first))
  if #ids > 0 and call('EXISTS', K.reindexed) == 1 then call('HDEL', K.reindexed, unpack(ids)) end
  return ids, excess
end

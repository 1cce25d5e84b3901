-- The expiry index is a Redis list that orders the records by age, so that the oldest can be deleted. An item
-- "<Unix ms> <id>" is appended when a message gets its verdict. Only this file knows that format.
--
-- An item's position is its number among all items ever appended, so removing old items does not change it.
-- To keep positions stable, no item is removed from the middle of the list. An id can therefore have two
-- items: one from a subscriber's report, and one from a later message with the same id. Only the message's
-- item is valid, and K.reindexed holds its position.

local TIME_DIGITS, NOWHERE = 13, -1

local function time_of(item)
  return tonumber(string.sub(item, 1, TIME_DIGITS))
end

local function index_size()
  return call('LLEN', K.order)
end

-- Return the record ids in `items`, a run of items from the expiry index (the list of records by
-- age) that starts at the position `first`. If a later message has reused an item's id, the item is
-- out of date, and '' is returned in its place.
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

-- Cancel an id's current item in the expiry index (the list of records by age), so that the item no
-- longer makes the record expire. The next item that is added for the id takes its place.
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
  -- LRANGE is used to read the first item, because the producers' ACL does not allow LINDEX.
  local item = call('LRANGE', K.order, 0, 0)[1]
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

-- Remove up to `most` of the oldest items from the expiry index. An item is removed if it is not among the
-- newest `keep`, or if it is older than `keep_from` (Unix ms). Return the ids of the records to delete, and
-- the number of items removed.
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

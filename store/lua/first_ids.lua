#!lua
-- Find the id that each of a file's rows was first sent under, and remember it for new rows.
--
-- Keys: rows, older_rows, unclaimed, settings
-- Arguments: rows, each {name, id, fingerprint of its text}
-- Returns: an id for each.
-- Guarantee: producers that feed the same row at the same time get the same id.
-- include lib/basics.lua
-- include lib/generations.lua

-- The first release kept no names. Each of its lessons goes to the first row with the same text.
local function claim(id, text)
  local ids = call('HGET', K.unclaimed, text)
  if not ids then return id end
  local from = string.find(ids, id .. ' ', 1, true) or 1
  local to = string.find(ids, ' ', from, true)
  local left = string.sub(ids, 1, from - 1) .. string.sub(ids, to + 1)
  if left == '' then call('HDEL', K.unclaimed, text) else call('HSET', K.unclaimed, text, left) end
  return string.sub(ids, from, to - 1)
end

local names, written, has_unclaimed = {}, {}, call('EXISTS', K.unclaimed) == 1
for i, row in ipairs(args.rows) do names[i] = row[1] end
local ids = recall(K.rows, K.older_rows, names)
for i, row in ipairs(args.rows) do
  ids[i] = ids[i] or has_unclaimed and claim(row[2], row[3]) or row[2]
  written[2 * i - 1], written[2 * i] = row[1], ids[i]
end
remember(K.rows, K.older_rows, written)
return ids

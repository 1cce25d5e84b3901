#!lua
-- Find the id that each row of a file was first sent with. A new row keeps the id given, which is stored.
--
-- Keys: rows, older_rows, unclaimed, settings, memory
-- Arguments: `rows`. Each row is a list of four values:
--   the name by which the row is recognised (see store/messages/rows.py);
--   the id to use if the row is new;
--   the fingerprint of the row's text;
--   the stand-in id that `id_for_key` gives for the row's id.
-- Returns: the id to use for each row.
-- Guarantee: producers that feed the same row at the same time get the same id.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/generations.lua

-- Return the id under which release 0.1.0 taught a row with this content, or nil. That release did not
-- remember rows, so each of its lessons is matched, once, to the first row with the same text and sender. If
-- the lesson's sender is no longer known, the same text is enough.
local function claim(text, id, alias)
  local ids = call('HGET', K.unclaimed, text)
  if not ids then return nil end
  local own = string.find(ids, alias .. ' ', 1, true)
  local from = own or 1
  local to = string.find(ids, ' ', from, true)
  local left = string.sub(ids, 1, from - 1) .. string.sub(ids, to + 1)
  if left == '' then call('HDEL', K.unclaimed, text) else call('HSET', K.unclaimed, text, left) end
  return own and id or string.sub(ids, from, to - 1)
end

local names, written, has_unclaimed = {}, {}, call('EXISTS', K.unclaimed) == 1
for i, row in ipairs(args.rows) do names[i] = row[1] end
local ids = recall(K.rows, K.older_rows, names)
for i, row in ipairs(args.rows) do
  local name, id, text, alias = unpack(row)
  if has_unclaimed and not ids[i] then
    ids[i] = claim(string.match(name, '%S+'), id, id) or claim(text, id, alias)
  end
  ids[i] = ids[i] or id
  written[2 * i - 1], written[2 * i] = name, ids[i]
end
remember(K.rows, K.older_rows, written)
return ids

#!lua
-- Return the message id to send each row of a file with, so that a row that is fed again is seen as a
-- duplicate. A known row gets the id that it was first sent with. A new row gets the id that the caller
-- proposes, which is stored for next time.
--
-- Keys:
--   rows, older_rows: a map (see lib/generations.lua) from a row's name to its id
--   unclaimed: the ids that release 0.1.0 taught and that no row has been matched to yet, by a hash of their
--     content
--   settings, memory: read to find how many rows may be remembered
-- Arguments: `rows`. Each row is a list of four values:
--   1. the name by which the row is recognised, made from its text and sender (see
--     store/messages/rows.py)
--   2. the id to use if the row is new
--   3. a hash of the row's text
--   4. a stand-in for the row's id, made by `id_for_key`. If the real id of a lesson from release
--     0.1.0 is no longer known, `unclaimed` lists the lesson under such a stand-in.
-- Returns: the id to use for each row.
-- Guarantee: producers that feed the same row at the same time get the same id.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/generations.lua

-- Return the id under which release 0.1.0 taught a row with this content, or nil. That release did not
-- remember rows, so its lessons are matched to rows by text and sender, or by text alone if the lesson's
-- sender is no longer known. A matched id is removed from `unclaimed`, so that only one row gets it.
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

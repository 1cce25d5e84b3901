#!lua
-- Move dead letters back to the input.
--
-- Keys: dead, input
-- Arguments: ids, of entries in the dead stream
-- Returns: how many were moved.
-- Guarantee: a dead letter is moved once, and is never in both streams or in neither.
-- include lib/basics.lua

local moved = 0
for _, id in ipairs(args.ids) do
  local letter = call('XRANGE', K.dead, id, id)[1]
  local fields, kept = letter and to_table(letter[2]) or {}, {}
  -- A message with no id of its own was known by its first entry's.
  if (fields.text or '') ~= '' and (fields.id or '') == '' then fields.id = fields.entry end
  fields.reason, fields.entry = nil, nil
  for name, value in pairs(fields) do
    kept[#kept + 1] = name
    kept[#kept + 1] = value
  end
  if #kept > 0 and not fields.truncated then
    call('XADD', K.input, '*', unpack(kept))
    moved = moved + call('XDEL', K.dead, id)
  end
end
return moved

#!lua
-- Move dead letters back to the input stream.
--
-- Keys: dead, the stream of dead letters; input, the input stream
-- Arguments: `ids`, the dead letters' stream ids
-- Returns: how many dead letters were moved.
-- Guarantee: a dead letter is moved only once, and is always in exactly one of the two streams.
-- include lib/basics.lua

local moved = 0
for _, id in ipairs(args.ids) do
  local letter = call('XRANGE', K.dead, id, id)[1]
  local fields, kept = letter and to_table(letter[2]) or {}, {}
  -- A message that was sent without an id takes the stream id of its input entry as its id. Requeueing gives
  -- it a new stream id, so write the original one into `id`, to keep the message's id the same.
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

#!lua flags=allow-oom
-- Append a worker's lessons to the log, write the records that the lessons change, and acknowledge their
-- input entries. Either all of this is written or none.
--
-- Keys: those of the included files, and these sorted sets:
--   early: the ids of messages that have not arrived yet, but whose labels have
--   early_forgets: the same for `forget` labels, which wait longer
--   forgotten: the hashes of forgotten message ids and texts
-- Arguments: `changes`, a `store.commit.LabelChanges`; `blob`, the encoded log entry to append
-- Returns: `store.commit.Committed`.
-- Guarantee: a label takes effect only once, because a worker can commit it only while the label's input
--   entry is still pending for that worker.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/generations.lua
-- include lib/log.lua
-- include lib/expiry_index.lua
-- include lib/campaigns.lua
-- include lib/variants.lua
-- include lib/committing.lua

local MAX_FORGOTTEN = 400000
local changes = args.changes

local function write_lessons()
  if changes.steps == 0 then return end
  local position = append(blob, changes.steps)
  for _, key in ipairs(changes.forgotten) do call('ZADD', K.forgotten, position, key) end
  if #changes.forgotten > 0 then call('ZREMRANGEBYRANK', K.forgotten, 0, -MAX_FORGOTTEN - 1) end
end

-- Update the lists of labels that arrived before their messages. If such a label is a ruling and its message
-- has now arrived, the ruling is added to the input stream again, so that a worker applies it.
local function write_waiting_labels(now)
  for _, id in ipairs(changes.waiting) do call('ZADD', K.early, 'NX', now, id) end
  for _, id in ipairs(changes.no_longer_waiting) do
    call('ZREM', K.early, id)
    call('ZREM', K.early_forgets, id)
  end
  for _, fields in ipairs(changes.requeued) do call('XADD', K.input, '*', unpack(fields)) end
end

if not is_in_history(changes.cursor) then return redis.error_reply(FORKED) end
if not holds_all(changes, changes.entries) then return reply(NOT_HELD) end
if changes.generation ~= number_in(K.state, 'generation') or not are_as_read(changes.records) then
  return reply(NOT_AS_READ)
end

local now = now_ms()
write_records(changes, {}, now)
write_lessons()
write_waiting_labels(now)
if #changes.to_erase > 0 then
  forget_examples(changes.to_erase)
  forget_variants(changes.to_erase)
end
add_totals(changes.totals)
acknowledge(changes)
return reply()

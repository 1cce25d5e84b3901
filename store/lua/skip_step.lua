#!lua flags=allow-oom
-- Make all workers skip a step of the log that crashes them, and turn the step into a dead letter.
--
-- Keys: state, skips, records, dead, dead_meter, metrics, settings
-- Arguments:
--   `position`, `index`: the log entry's position, and the step's index within that entry
--   `record`: a `RecordWrites` with the record of the step's message
--   `deletes_record`: true to delete that record instead of updating it
--   `letter`, `reason`: the dead letter's fields, as a flat list of names and values, and its reason
-- Guarantee: a step is skipped only if it is unpublished, and only once. Every worker then reloads its model
--   without the step. The record is changed so that requeueing the dead letter is not taken for a duplicate.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/meter.lua
-- include lib/refusal.lua

local id, assumed, new = args.record.ids[1], args.record.assumed[1], args.record.new[1]

if args.position <= number_in(K.state, 'published') then return end
if call('HGET', K.records, id) ~= assumed then return end
if call('ZADD', K.skips, args.position, args.position .. ' ' .. args.index) == 0 then return end
call('HINCRBY', K.state, 'skips', 1)
dead_letter(args.letter, args.reason)
if args.deletes_record then
  call('HDEL', K.records, id)
elseif new then
  call('HSET', K.records, id, new)
end

#!lua flags=allow-oom
-- Make all workers skip a step of the log (a lesson, or a message to score) that crashes them, and turn the
-- step into a dead letter.
--
-- Keys: state (how far the log is published), skips (the steps to skip), records, dead (the dead letters),
--   dead_meter (their size), metrics, settings
-- Arguments:
--   `position`, `index`: the log entry's position, and the step's index within that entry
--   `record`: a `RecordWrites` for the record of the step's message, with the JSON that the caller read and
--     the JSON to write
--   `deletes_record`: true to delete that record instead of updating it
--   `letter`: the dead letter's fields, as a flat list of names and values
--   `reason`: the dead letter's reason
-- Guarantee: a step is skipped only once, and only if its log entry has not been published. Every worker then
--   reloads its model without the step. The message's record is updated or deleted, so that if the dead
--   letter is requeued, workers do not ignore it as a duplicate.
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

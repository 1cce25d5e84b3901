#!lua flags=allow-oom
-- Give up on a step of the log that crashes workers, and make it a dead letter.
--
-- Keys: state, skips, records, dead, dead_meter, metrics, settings
-- Arguments: position and index of the step; record, of its message; deletes_record; letter, a
--   flat list of fields; reason
-- Guarantee: only an unpublished step is skipped, once. Every worker then reloads and leaves it
--   out, and its record no longer stands in the way of a requeue.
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

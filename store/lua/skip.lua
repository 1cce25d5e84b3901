#!lua flags=allow-oom
-- Give up on a lesson that crashes workers, and make it a dead letter.
--
-- Keys: state, skips, records, dead, metrics
-- Arguments: position, index, id, late, fields, reason, max_dead_letters
-- Guarantee: only an unpublished lesson is skipped, once. Every worker then reloads and leaves
--   it out, and its record no longer stands in the way of a requeue.
-- include lib/basics.lua

if args.position <= number_in(K.state, 'published') then return end
if call('ZADD', K.skips, args.position, args.position .. ' ' .. args.index) == 0 then return end
call('HINCRBY', K.state, 'skips', 1)
dead_letter(args.fields, args.reason)

local record = call('HGET', K.records, args.id)
if not args.late then
  call('HDEL', K.records, args.id)
elseif record then
  call('HSET', K.records, args.id, (string.gsub(record, ',"taught_at":%d+', '')))
end

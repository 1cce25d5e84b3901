#!lua flags=allow-oom
-- Replace the answer that review was given about a message.
--
-- Keys: answers, answered
-- Arguments: id; old and new, each JSON or ''
-- Returns: 1, or 0 if the answer was not `old`.
-- Guarantee: of two people who answer at once, one is refused. Only the newest answers are kept.

local MAX_ANSWERS = 1000

if (call('HGET', K.answers, args.id) or '') ~= args.old then return 0 end
if args.new == '' then
  call('HDEL', K.answers, args.id)
  call('ZREM', K.answered, args.id)
else
  call('HSET', K.answers, args.id, args.new)
  call('ZADD', K.answered, cjson.decode(args.new).at, args.id)
  if call('ZCARD', K.answered) > MAX_ANSWERS then call('HDEL', K.answers, call('ZPOPMIN', K.answered)[1]) end
end
return 1

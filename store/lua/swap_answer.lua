#!lua flags=allow-oom
-- Store, replace or delete the answer that a person gave about a message in review, unless someone has
-- changed that answer since the caller read it.
--
-- Keys: answers (a hash from message id to answer), answered (the same ids, sorted by the time of the answer)
-- Arguments: `id`, the message's id; `old`, the answer that the caller read; `new`, the answer to store. Each
--   answer is JSON, or '' for no answer.
-- Returns: 1, or 0 if the stored answer was not `old`.
-- Guarantee: if two people answer at once, one of them is refused. Only the newest 1,000 answers are kept.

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

#!lua flags=allow-oom
-- Remember some of the lessons that the first release left.
--
-- Keys: taught, unclaimed, forgotten, state
-- Arguments: key, one of the first three; pairs, of {field, value} or {score, member}; is_last
-- Guarantee: several processes can do this at once, and the first to finish ends it for all.

if call('HEXISTS', K.state, 'remembers_rows') == 1 then return end
local key = ({taught = K.taught, unclaimed = K.unclaimed, forgotten = K.forgotten})[args.key]
for _, pair in ipairs(args.pairs) do
  call(args.key == 'forgotten' and 'ZADD' or 'HSETNX', key, unpack(pair))
end
if args.is_last then call('HSET', K.state, 'remembers_rows', 1) end

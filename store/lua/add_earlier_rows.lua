#!lua flags=allow-oom
-- Remember some of the lessons that the first release left.
--
-- Keys: taught, unclaimed, state
-- Arguments: taught and unclaimed, lists of {field, value}; is_last
-- Guarantee: several processes can do this at once, and the first to finish ends it for all.

if call('HEXISTS', K.state, 'remembers_rows') == 1 then return end
for _, pair in ipairs(args.taught) do call('HSETNX', K.taught, unpack(pair)) end
for _, pair in ipairs(args.unclaimed) do call('HSETNX', K.unclaimed, unpack(pair)) end
if args.is_last then call('HSET', K.state, 'remembers_rows', 1) end

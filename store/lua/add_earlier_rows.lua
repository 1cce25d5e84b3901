#!lua flags=allow-oom
-- Record which file rows release 0.1.0 taught to the model, so that feeding the same files again
-- does not teach those rows twice. The upgrade from that release calls this once for each page of
-- data.
--
-- Keys:
--   taught: a hash from a message's `message_key` to its `Taught`, a summary of what the model learned from
--     it
--   unclaimed: a hash from the fingerprint of a row's content to the ids under which 0.1.0 taught such rows.
--     first_ids.lua hands these ids out when the rows are fed again.
--   forgotten: a sorted set, to which the hashes of forgotten texts are added
--   state: a hash whose field `remembers_rows` is set once the upgrade is done
-- Arguments:
--   `key`: the key to write to, which is 'taught', 'unclaimed' or 'forgotten'
--   `pairs`: a list of {field, value}, or of {score, member} for 'forgotten'
--   `is_last`: true to mark the upgrade as done
-- Guarantee: several processes can run the upgrade at once. Once one has finished, later calls write nothing.

if call('HEXISTS', K.state, 'remembers_rows') == 1 then return end
local key = ({taught = K.taught, unclaimed = K.unclaimed, forgotten = K.forgotten})[args.key]
for _, pair in ipairs(args.pairs) do
  call(args.key == 'forgotten' and 'ZADD' or 'HSETNX', key, unpack(pair))
end
if args.is_last then call('HSET', K.state, 'remembers_rows', 1) end

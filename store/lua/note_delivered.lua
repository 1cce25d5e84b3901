#!lua flags=allow-oom
-- Store the ids of messages that a gateway delivered before they had verdicts, so that a worker can mark
-- their records later. See lib/delivered.lua.
--
-- Keys: delivered, a sorted set of those ids, scored by the Unix ms at which each was stored
-- Arguments: `ids`, the messages' ids
-- Guarantee: storing an id twice changes nothing. Only the newest million ids are kept.
-- include lib/basics.lua

local MAX_WAITING = 1000000
local now = now_ms()
for _, id in ipairs(args.ids) do call('ZADD', K.delivered, 'NX', now, id) end
local excess = call('ZCARD', K.delivered) - MAX_WAITING
if excess > 0 then call('ZPOPMIN', K.delivered, excess) end

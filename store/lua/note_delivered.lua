#!lua flags=allow-oom
-- Note the ids of messages that went out with no verdict: see lib/delivered.lua.
--
-- Keys: delivered
-- Arguments: ids
-- Guarantee: noting an id again changes nothing. Only the newest million notes wait.
-- include lib/basics.lua

local MAX_WAITING = 1000000
local now = now_ms()
for _, id in ipairs(args.ids) do call('ZADD', K.delivered, 'NX', now, id) end
local excess = call('ZCARD', K.delivered) - MAX_WAITING
if excess > 0 then call('ZPOPMIN', K.delivered, excess) end

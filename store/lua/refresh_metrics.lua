#!lua flags=allow-oom
-- Read the metrics, with the backlog and the live workers as they are now.
--
-- Keys: metrics, input, workers, state, early
-- Arguments: zeros, the fields that are 0 until a worker writes them
-- Returns: the fields, as a flat list.
-- Guarantee: HGETALL shows the same values afterwards. An unused namespace stays empty.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/status.lua

local status = queue_status(now_ms())
if call('EXISTS', K.metrics, K.input) == 0 then return status end
for _, total in ipairs(args.zeros) do call('HSETNX', K.metrics, total, 0) end
call('HSET', K.metrics, unpack(status))
if number_in(K.metrics, 'workers') == 0 then set_figure('throughput', 0) end
return call('HGETALL', K.metrics)

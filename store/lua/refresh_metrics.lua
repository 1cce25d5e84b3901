#!lua flags=allow-oom
-- Bring the backlog, the other groups, the live workers and the memory up to date in the metrics.
--
-- Keys: metrics, groups, input, verdicts, ledger, finished, workers, state, early, memory
-- Arguments: zeros, the fields that are 0 until a worker writes them
-- Guarantee: an unused namespace stays empty, unless the server has refused a write.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/shares.lua
-- include lib/meter.lua
-- include lib/expiry_index.lua
-- include lib/memory.lua
-- include lib/status.lua

if call('EXISTS', K.metrics, K.input, K.memory) == 0 then return end
for _, total in ipairs(args.zeros) do call('HSETNX', K.metrics, total, 0) end
local now = now_ms()
write_status(now)
write_memory(now)

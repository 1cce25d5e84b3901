#!lua flags=allow-oom
-- Update the metrics that can change while no worker runs: the backlog, how far other consumer groups are
-- behind, the number of live workers, and Redis's memory use.
--
-- Keys: metrics, the hash to update; groups, a hash of the consumer groups that are behind; memory (see
--   lib/memory.lua). The figures are read from input, verdicts, ledger, finished, workers, state and early.
-- Arguments: `zeros`, the names of the metrics to set to 0 if no worker has written them yet
-- Guarantee: nothing is written to a namespace that has never been used, unless Redis has refused a write
--   there for lack of memory.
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

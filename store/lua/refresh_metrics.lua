#!lua flags=allow-oom
-- Bring the backlog, the other groups and the live workers up to date in the metrics.
--
-- Keys: metrics, groups, input, verdicts, ledger, finished, workers, state, early
-- Arguments: zeros, the fields that are 0 until a worker writes them
-- Guarantee: an unused namespace stays empty.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/status.lua

if call('EXISTS', K.metrics, K.input) == 0 then return end
for _, total in ipairs(args.zeros) do call('HSETNX', K.metrics, total, 0) end
write_status(now_ms())

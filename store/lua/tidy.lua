#!lua flags=allow-oom
-- Trim the input, and drop what has expired or does not fit the server's memory.
--
-- Keys: those of its includes
-- Guarantee: nothing that is unprocessed is trimmed.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/refusal.lua
-- include lib/expiry_index.lua
-- include lib/retention.lua
-- include lib/memory.lua
-- include lib/fitting.lua

local now = now_ms()
apply_retention(now)
fit_memory_if_due(now)

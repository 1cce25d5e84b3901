#!lua flags=allow-oom
-- Trim finished entries from the input stream, and delete the data that has expired or does not fit in
-- Redis's memory.
--
-- Keys: the keys of the included files
-- Guarantee: an input entry is never trimmed before it has been processed.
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

#!lua flags=allow-oom
-- Add entries that forget messages, as add_entries.lua does, but at maxmemory too.
--
-- Guarantee: what it writes is bounded by the limits.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/adding.lua

return add_entries()

#!lua flags=allow-oom
-- Add `forget` labels to the input stream. This does the same as add_entries.lua, but it also runs when Redis
-- is at `maxmemory`.
--
-- Keys, arguments and reply: as in add_entries.lua
-- Guarantee: the limits on the backlog still apply, so this can take Redis only a bounded amount over
--   `maxmemory`.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/adding.lua

return add_entries()

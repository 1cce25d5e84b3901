#!lua
-- Add entries to the input stream, as many as the limits on the backlog allow.
--
-- Keys: input, the input stream; input_meter, its size in bytes. The keys ledger, finished, verdicts and
--   state are used to measure the backlog.
-- Arguments: `entries`, each a flat list of field names and values; `limits`, the values of `max_backlog` and
--   `max_backlog_bytes`
-- Returns: `store.messages.queue.Added`.
-- Guarantee: no entry is added once the backlog has reached a limit. If Redis is at `maxmemory`, nothing is
--   written.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/adding.lua

return add_entries()

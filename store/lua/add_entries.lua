#!lua
-- Add entries to the input, as many as there is room for.
--
-- Keys: input, input_meter, ledger, finished, verdicts, state
-- Arguments: entries, each a flat list of fields; limits
-- Returns: `store.messages.queue.Added`.
-- Guarantee: unfinished work never passes the limits through us. At maxmemory nothing is written.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/adding.lua

return add_entries()

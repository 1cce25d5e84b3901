#!lua flags=no-writes
-- Say how far the workers have got.
--
-- Keys: input, ledger, finished, state
-- Returns: {the oldest input entry that is not finished or false, the log's head, its published position}
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua

local oldest = workers_group(readers(K.input)).oldest or false
return {oldest, number_in(K.state, 'head'), number_in(K.state, 'published')}

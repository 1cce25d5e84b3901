#!lua flags=no-writes
-- Return how far the workers have got in processing the input stream and in publishing the log.
--
-- Keys: input, the input stream; ledger and finished, which record its finished entries (see lib/ledger.lua);
--   state, the hash with the log's positions
-- Returns: {the id of the oldest unfinished input entry or false, the log's last position, the log's last
--   published position}
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua

local oldest = workers_group(readers(K.input)).oldest or false
return {oldest, number_in(K.state, 'head'), number_in(K.state, 'published')}

#!lua flags=no-writes
-- List the messages that most recently got their verdicts.
--
-- Keys: order, reindexed and state, which hold the list of records by age (see lib/expiry_index.lua)
-- Arguments: `count`, how many messages to list
-- Returns: the messages' ids, oldest first.
-- include lib/basics.lua
-- include lib/expiry_index.lua

return index_newest(args.count)

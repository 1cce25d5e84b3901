#!lua flags=no-writes
-- List the messages that got their verdicts last.
--
-- Keys: order
-- Arguments: count
-- Returns: their ids, oldest first.
-- include lib/basics.lua
-- include lib/expiry_index.lua

return index_newest(args.count)

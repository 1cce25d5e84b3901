#!lua flags=no-writes
-- List the messages that got their verdicts just before some position.
--
-- Keys: order, state
-- Arguments: before, or nil for the newest; count
-- Returns: {the position of the first, their ids, the time of the first}
-- include lib/basics.lua
-- include lib/expiry_index.lua

return index_page(args.before, args.count)

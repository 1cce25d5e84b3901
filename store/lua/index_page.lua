#!lua flags=no-writes
-- List one page of record ids, in the order in which the records were stored. Records are numbered in that
-- order, and a record's number is its position.
--
-- Keys: order, reindexed and state, which hold the list of records by age (see lib/expiry_index.lua)
-- Arguments: `before`, the position just after the page, or nil for the newest page; `count`, the page size
-- Returns: {the first record's position, the ids, the Unix ms at which the first record was stored}
-- include lib/basics.lua
-- include lib/expiry_index.lua

return index_page(args.before, args.count)

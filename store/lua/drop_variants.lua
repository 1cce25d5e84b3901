#!lua flags=allow-oom
-- Delete the variants with the given ids, except those that have a ruling.
--
-- Keys: the keys of lib/variants.lua
-- Arguments: `ids`, the variants' ids
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/variants.lua

drop_variants(args.ids)

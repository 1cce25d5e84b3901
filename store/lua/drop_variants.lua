#!lua flags=allow-oom
-- Delete some variants, unless they have a ruling.
--
-- Keys: those of lib/variants.lua
-- Arguments: ids
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/variants.lua

drop_variants(args.ids)

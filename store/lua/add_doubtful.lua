#!lua flags=allow-oom
-- List one-off messages for review. Only the newest are kept.
--
-- Keys: unsure
-- Arguments: ids, the oldest first; most
-- include lib/basics.lua

push_newest(K.unsure, args.ids, args.most)

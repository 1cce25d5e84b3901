#!lua flags=allow-oom
-- Add messages that are in no campaign to the list that review asks about. Only the newest are kept.
--
-- Keys: unsure
-- Arguments: `ids`, the messages' ids, oldest first; `most`, how many ids the list keeps
-- include lib/basics.lua

push_newest(K.unsure, args.ids, args.most)

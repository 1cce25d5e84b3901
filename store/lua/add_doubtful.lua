#!lua flags=allow-oom
-- Add messages to the list of candidates that review may ask an operator to label. The list is for messages
-- that are in no campaign, and keeps only the newest.
--
-- Keys: unsure, that list of message ids
-- Arguments: `ids`, the messages' ids, oldest first; `most`, how many ids the list keeps
-- include lib/basics.lua

push_newest(K.unsure, args.ids, args.most)

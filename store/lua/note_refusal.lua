#!lua flags=allow-oom
-- Note that Redis has just refused a write for lack of memory.
--
-- Keys: memory
-- include lib/basics.lua

call('HSET', K.memory, 'refused_at', now_ms())

#!lua flags=allow-oom
-- Note that Redis has just refused a write for lack of memory.
--
-- Keys: memory, a hash whose field `refused_at` is set to the current Unix ms (see lib/memory.lua)
-- include lib/basics.lua

call('HSET', K.memory, 'refused_at', now_ms())

#!lua flags=allow-oom
-- Record that a worker is about to try some entries or lessons that may crash it. The worker deletes the note
-- if it survives, so a note that is still there at the next attempt means a crash.
--
-- Keys: attempts, a hash from the name of what is being tried to its note, as JSON
-- Arguments: `trying`, a name for what is being tried; `life`, a random id that the worker changes after each
--   crash
-- Returns: how many earlier attempts with the same name ended in a crash.
-- Guarantee: a call that is repeated with the same `life` does not count as a crash. Nor do attempts by
--   several workers within `SAME_TIME_MS` of the noted one.
-- include lib/basics.lua

local SAME_TIME_MS, KEEP_MS = 400, 24 * 3600 * 1000

local now, stored = now_ms(), call('HGET', K.attempts, args.trying)
local last = stored and cjson.decode(stored)
local crashes = last and last.crashes or 0
if last and (last.life == args.life or now - last.at < SAME_TIME_MS) then return crashes end
if last then crashes = crashes + 1 end
call('HSET', K.attempts, args.trying, cjson.encode({crashes = crashes, life = args.life, at = now}))
-- Delete old notes of attempts here, instead of giving their hash a TTL. A Redis with a volatile-*
-- eviction policy could evict a key that has a TTL, and the crash counts would be lost.
call('PERSIST', K.attempts)
for name, note in pairs(to_table(call('HGETALL', K.attempts))) do
  if now - cjson.decode(note).at > KEEP_MS then call('HDEL', K.attempts, name) end
end
return crashes

#!lua flags=allow-oom
-- Note that a worker is about to try some suspects. It deletes the note if it survives.
--
-- Keys: attempts
-- Arguments: trying, a name for them; life, new after each crash
-- Returns: how many earlier tries under that name never came back.
-- Guarantee: neither a repeated call nor workers that try it at the same time count as a crash.
-- include lib/basics.lua

local SAME_TIME_MS, KEEP_MS = 400, 24 * 3600 * 1000

local now, stored = now_ms(), call('HGET', K.attempts, args.trying)
local last = stored and cjson.decode(stored)
local crashes = last and last.crashes or 0
if last and (last.life == args.life or now - last.at < SAME_TIME_MS) then return crashes end
if last then crashes = crashes + 1 end
call('HSET', K.attempts, args.trying, cjson.encode({crashes = crashes, life = args.life, at = now}))
-- Not a TTL, under which a server with a volatile-* policy could evict the notes.
call('PERSIST', K.attempts)
for name, note in pairs(to_table(call('HGETALL', K.attempts))) do
  if now - cjson.decode(note).at > KEEP_MS then call('HDEL', K.attempts, name) end
end
return crashes

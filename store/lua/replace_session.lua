#!lua flags=allow-oom
-- End a session of the console, and perhaps start another.
--
-- Keys: sessions, a hash from each session's name to the time when it expires
-- Arguments: old; new, or nil; lasts_ms; most, sessions to keep
-- Guarantee: the hash is bounded, so an operator can sign in at maxmemory too.
-- include lib/basics.lua

call('HDEL', K.sessions, args.old)
if not args.new then return end

local now, live = now_ms(), {}
for name, until_ms in pairs(to_table(call('HGETALL', K.sessions))) do
  if tonumber(until_ms) > now then
    live[#live + 1] = {name, tonumber(until_ms)}
  else
    call('HDEL', K.sessions, name)
  end
end
table.sort(live, function(a, b) return a[2] > b[2] end)
for i = args.most, #live do call('HDEL', K.sessions, live[i][1]) end
call('HSET', K.sessions, args.new, now + args.lasts_ms)

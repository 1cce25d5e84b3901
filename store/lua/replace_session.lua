#!lua flags=allow-oom
-- End a console session and, if `new` is given, start another.
--
-- Keys: sessions, a hash from each session's name to the Unix ms at which the session expires
-- Arguments: `old`, the session to end; `new`, the session to start, or nil; `lasts_ms`, how long the new
--   session lasts; `most`, how many sessions to keep
-- Guarantee: an operator can sign in even when Redis is at `maxmemory`. That is safe because at most `most`
--   sessions are kept, so they cannot use much memory.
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

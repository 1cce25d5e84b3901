#!lua flags=allow-oom
-- Create the workers' consumer group on the input stream, unless it exists. This also runs when Redis is out
-- of memory.
--
-- Keys: input, the input stream; ledger and finished, which record the finished input entries (see
--   lib/ledger.lua) and are reset for a new group; metrics, in which lost entries are counted
-- Guarantee: a new group starts at the beginning of the stream, so no entry is skipped.
-- include lib/basics.lua
-- include lib/streams.lua

local reply = redis.pcall('XGROUP', 'CREATE', K.input, GROUP, '0', 'MKSTREAM')
if reply.err then return not string.find(reply.err, 'BUSYGROUP') and reply or nil end

local info, had = stream_info(K.input), number_in(K.ledger, 'added')
local added, accounted = info['entries-added'], number_in(K.ledger, 'accounted')
if added < had then
  -- The input stream was deleted and created again, so the old stream's unfinished entries are lost.
  count('lost', had - accounted)
  accounted = 0
elseif had == 0 and number_in(K.metrics, 'scored') > 0 then
  -- The namespace has scored messages, but the ledger (the record of finished input entries) is
  -- empty. So there is no telling whether the entries that have left the input stream were
  -- processed. Count them as finished, not as lost.
  accounted = added - info.length
end
call('DEL', K.finished)
call('HSET', K.ledger, 'finished_to', '0-0', 'added', added, 'accounted', accounted)

#!lua flags=allow-oom
-- Make sure that the workers' group exists, also on a server that is out of memory.
--
-- Keys: input, ledger, finished, metrics
-- Guarantee: a new group starts at the beginning of the stream, so nothing is passed over.
-- include lib/basics.lua
-- include lib/streams.lua

local reply = redis.pcall('XGROUP', 'CREATE', K.input, GROUP, '0', 'MKSTREAM')
if reply.err then return not string.find(reply.err, 'BUSYGROUP') and reply or nil end

local info, had = stream_info(K.input), number_in(K.ledger, 'added')
local added, accounted = info['entries-added'], number_in(K.ledger, 'accounted')
if added < had then -- The stream is new too.
  count('lost', had - accounted)
  accounted = 0
elseif had == 0 and number_in(K.metrics, 'scored') > 0 then -- It was used without a ledger.
  accounted = added - info.length
end
call('DEL', K.finished)
call('HSET', K.ledger, 'finished_to', '0-0', 'added', added, 'accounted', accounted)

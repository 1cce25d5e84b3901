#!lua flags=allow-oom
-- Make sure that the workers' group exists, also on a server that is out of memory.
--
-- Keys: input, ledger, finished, metrics
-- Guarantee: a new group starts at the beginning of the stream, so nothing is passed over.
-- include lib/basics.lua
-- include lib/streams.lua

local reply = redis.pcall('XGROUP', 'CREATE', K.input, GROUP, '0', 'MKSTREAM')
if reply.err then return not string.find(reply.err, 'BUSYGROUP') and reply or nil end

-- The stream may be new too. If workers have been here, the ledger starts afresh from what is left.
local info, had = stream_info(K.input), number_in(K.ledger, 'added')
local is_first = had == 0 and number_in(K.metrics, 'scored') == 0
count('lost', had - number_in(K.ledger, 'accounted') - info.length)
call('DEL', K.finished)
call('HSET', K.ledger, 'finished_to', '0-0', 'added', info['entries-added'],
  'accounted', is_first and 0 or info['entries-added'] - info.length)

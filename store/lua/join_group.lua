#!lua flags=allow-oom
-- Make sure that the workers' group exists, also on a server that is out of memory.
--
-- Keys: input
-- Guarantee: a new group starts at the beginning of the stream, so nothing is passed over.

local reply = redis.pcall('XGROUP', 'CREATE', K.input, GROUP, '0', 'MKSTREAM')
if reply.err and not string.find(reply.err, 'BUSYGROUP') then return reply end

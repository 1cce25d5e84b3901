#!lua flags=allow-oom
-- Take or renew the lease on writing a snapshot, and write one chunk of it.
--
-- Keys: lease, chunks
-- Arguments: name, index, lease_ms. The blob is the chunk. With no index, only the lease is taken.
-- Returns: 1, or 0 if the lease is someone else's.
-- Guarantee: one writer at a time. The lease has no TTL, under which a server could evict it.
-- include lib/basics.lua

local now, holder = now_ms(), call('HGET', K.lease, 'holder')
if holder ~= args.name and (args.index or now < number_in(K.lease, 'until')) then return 0 end
call('HSET', K.lease, 'holder', args.name, 'until', now + args.lease_ms)
if args.index then call('HSET', K.chunks, args.name .. ' ' .. args.index, blob) end
return 1

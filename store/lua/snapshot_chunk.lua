#!lua flags=allow-oom
-- Take or renew the lease on writing a snapshot, and write one chunk of it.
--
-- Keys: lease, chunks
-- Arguments: name, index, lease_ms. ARGV[2] is the chunk. With no index, only the lease is taken.
-- Returns: 1, or nothing if the lease is someone else's or has run out.
-- Guarantee: one writer at a time.

local holder = call('GET', K.lease)
if holder ~= args.name and (holder or args.index) then return end
call('SET', K.lease, args.name, 'PX', args.lease_ms)
if args.index then call('HSET', K.chunks, args.name .. ' ' .. args.index, ARGV[2]) end
return 1

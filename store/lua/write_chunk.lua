#!lua flags=allow-oom
-- Take or renew the lease on writing a snapshot, and write one chunk of it.
--
-- Keys: lease, chunks
-- Arguments: name, index, lease_ms. The blob is the chunk. With no index, only the lease is taken.
-- Returns: 1, or 0 if the lease is someone else's or has run out.
-- Guarantee: one writer at a time.

local holder = call('GET', K.lease)
if holder ~= args.name and (holder or args.index) then return 0 end
call('SET', K.lease, args.name, 'PX', args.lease_ms)
if args.index then call('HSET', K.chunks, args.name .. ' ' .. args.index, blob) end
return 1

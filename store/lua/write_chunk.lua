#!lua flags=allow-oom
-- Write one chunk of a snapshot. Also take or renew the lease, a lock with an end time that lets one writer
-- at a time store a snapshot.
--
-- Keys: lease (the name of the snapshot being written, and when the lease ends), chunks (the snapshots' data)
-- Arguments: `name`, the snapshot's name; `index`, the chunk's number, or nil to only take the lease;
--   `lease_ms`, how long the lease lasts; `blob`, the chunk
-- Returns: 1, or 0 if the lease belongs to another writer.
-- Guarantee: only one snapshot is written at a time. The lease stores its end time instead of having a TTL,
--   because Redis could evict a key that has a TTL.
-- include lib/basics.lua

local now, holder = now_ms(), call('HGET', K.lease, 'holder')
if holder ~= args.name and (args.index or now < number_in(K.lease, 'until')) then return 0 end
call('HSET', K.lease, 'holder', args.name, 'until', now + args.lease_ms)
if args.index then call('HSET', K.chunks, args.name .. ' ' .. args.index, blob) end
return 1

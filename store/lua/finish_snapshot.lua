#!lua flags=allow-oom
-- Finish a snapshot by writing its manifest. Then delete old snapshots, and the log entries that are no
-- longer needed to restore the model.
--
-- Keys:
--   lease: the lock on writing snapshots
--   snapshots, chunks: the snapshots' manifests, and their data
--   log, state, skips: the log, its positions, and the steps in it that workers skip
-- Arguments:
--   `name`, `manifest`: the new snapshot's name, and its manifest as JSON
--   `cursor`: the point in the log at which the snapshot was taken, or nil for an imported model
--   `drop`: the names of the snapshots to delete
--   `trim_to`: the last log position to delete
-- Returns: 1, or 0 if the caller no longer holds the lock.
-- Guarantee: a snapshot never includes an unpublished log entry. A worker can start from either of the two
--   newest snapshots that have a log position, because the log entries after the older one are kept.
-- include lib/basics.lua
-- include lib/log.lua

if call('HGET', K.lease, 'holder') ~= args.name then return 0 end
call('DEL', K.lease)
if args.cursor and (not is_in_history(args.cursor) or args.cursor[1] > number_in(K.state, 'published')) then
  return redis.error_reply(FORKED)
end
call('HSET', K.snapshots, args.name, args.manifest)

local trim_to = args.cursor and math.min(args.trim_to, args.cursor[1]) or 0
if trim_to > 0 then
  call('XTRIM', K.log, 'MINID', trim_to + 1)
  call('ZREMRANGEBYSCORE', K.skips, '-inf', trim_to)
end
for _, name in ipairs(args.drop) do
  if number_in(K.state, 'pin:' .. name) <= trim_to then
    call('HDEL', K.snapshots, name)
    call('HDEL', K.state, 'pin:' .. name)
  end
end
-- Delete every chunk whose snapshot has no manifest. That includes chunks left by an interrupted writer.
for _, chunk in ipairs(call('HKEYS', K.chunks)) do
  if call('HEXISTS', K.snapshots, string.match(chunk, '%S+')) == 0 then call('HDEL', K.chunks, chunk) end
end
return 1

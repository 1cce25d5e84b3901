#!lua flags=allow-oom
-- Append a reset, a load or a rebuild to the log, which starts a new generation of the model.
--
-- Keys: log, state, snapshots
-- Arguments: kind; snapshot, for a load; first_after and epoch, to start a log.
--   The blob is the entry.
-- Guarantee: a log is started once, and a loaded snapshot stays for as long as its entry does.
-- include lib/basics.lua
-- include lib/log.lua

local is_started = call('HEXISTS', K.state, 'chain') == 1
if args.first_after and is_started then return end
if args.snapshot and call('HEXISTS', K.snapshots, args.snapshot) == 0 then
  return redis.error_reply('ERR the snapshot is gone')
end
if not is_started then
  local position = args.first_after or 0
  call('DEL', K.log, K.skips)
  call('HSET', K.state, 'head', position, 'published', position, 'chain', args.epoch,
    'epoch', args.epoch)
end

local position = append(blob, 1)
call('HSET', K.state, 'generation', position)
if args.kind ~= 'rebuild' then call('HSET', K.state, 'replaced_at', position) end
if args.snapshot then call('HSET', K.state, 'pin:' .. args.snapshot, position) end

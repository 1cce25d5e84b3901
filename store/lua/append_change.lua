#!lua flags=allow-oom
-- Append new settings to the log; or a reset, a load or a rebuild, which starts a new generation.
--
-- Keys: log, state, snapshots, settings, observations, policy_state
-- Arguments: kind; snapshot, for a load; limits and seen, for new settings; first_after and epoch,
--   to start a log. The blob is the entry.
-- Returns: 1, or 0 if the settings have changed since the position that the caller has seen.
-- Guarantee: a log is started once, and a loaded snapshot stays for as long as its entry does.
-- include lib/basics.lua
-- include lib/log.lua

local is_started = call('HEXISTS', K.state, 'chain') == 1
if args.first_after and is_started then return 1 end
if args.snapshot and call('HEXISTS', K.snapshots, args.snapshot) == 0 then
  return redis.error_reply('ERR the snapshot is gone')
end
if args.limits then
  if not is_started then return redis.error_reply(FORKED) end
  if number_in(K.state, 'configured_at') > args.seen then return 0 end
  for name, value in pairs(args.limits) do call('HSET', K.settings, name, value) end
  call('HSET', K.state, 'configured_at', append(blob, 1))
  return 1
end
if not is_started then
  local position = args.first_after or 0
  call('DEL', K.log, K.skips)
  call('HSET', K.state, 'head', position, 'published', position, 'chain', args.epoch,
    'epoch', args.epoch)
end

local position = append(blob, 1)
call('HSET', K.state, 'generation', position)
if args.kind ~= 'rebuild' then
  call('HSET', K.state, 'replaced_at', position)
  -- What was unfamiliar to the old model says nothing of the new one.
  if call('DEL', K.observations) == 1 then call('HINCRBY', K.policy_state, 'observed', 1) end
end
if args.snapshot then call('HSET', K.state, 'pin:' .. args.snapshot, position) end
return 1

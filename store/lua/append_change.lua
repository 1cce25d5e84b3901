#!lua flags=allow-oom
-- Append a change to the log: new shared settings, a reset of the model, the loading of a snapshot, or a
-- rebuild. If there is no log yet, new settings are refused with an error, and any other change starts a log.
--
-- Keys:
--   log, state: the log's stream, and the hash with its last position
--   snapshots: the snapshots' manifests, by name
--   settings: the current values of the shared settings
--   observations, policy_state: what workers have seen of how familiar the traffic is, and a counter of
--     changes to those observations
-- Arguments:
--   `blob`: the encoded log entry
--   `kind`: the kind of change, such as 'rebuild'
--   `snapshot`: the name of the snapshot to load, if any
--   `limits`, `seen`: for new settings, their values and the last log position that the caller has read
--   `first_after`: if given, only start a new log after this position, and do nothing if a log exists
--   `epoch`: a random string, from which a new log's chain of hashes starts
-- Returns: 1, or 0 if other settings have been logged after the position `seen`.
-- Guarantee: a log is started only once. A loaded snapshot is not deleted while the log entry that loads it
--   is kept.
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
  -- Delete the observations from which workers decide on a hold, because traffic that was unfamiliar to the
  -- old model may be familiar to the new one.
  if call('DEL', K.observations) == 1 then call('HINCRBY', K.policy_state, 'observed', 1) end
end
if args.snapshot then call('HSET', K.state, 'pin:' .. args.snapshot, position) end
return 1

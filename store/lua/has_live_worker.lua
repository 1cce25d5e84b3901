#!lua flags=no-writes
-- Return whether any worker has sent a heartbeat recently, and has not died since.
--
-- Keys: workers, the time of each worker's last heartbeat; subscribed, the workers that are known to have
--   subscribed to their Pub/Sub channels (see lib/presence.lua)
-- Returns: 1 or 0.
-- include lib/basics.lua
-- include lib/presence.lua

for _, name in ipairs(call('ZRANGEBYSCORE', K.workers, now_ms() - SILENT_MS, '+inf')) do
  if not has_died(name) then return 1 end
end
return 0

-- Return whether the worker with this name is subscribed to its Pub/Sub channel, or nil if an ACL forbids
-- PUBSUB NUMSUB.
local function is_subscribed(name)
  local reply = redis.pcall('PUBSUB', 'NUMSUB', K.workers .. ':' .. name)
  if not reply.err then return reply[2] > 0 end
end

-- Return whether a worker had a Pub/Sub subscription and has lost it. The subscription ends as soon as the
-- process does, so this detects a dead worker long before its missing heartbeats would.
local function has_died(name)
  return is_subscribed(name) == false and call('SISMEMBER', K.subscribed, name) == 1
end

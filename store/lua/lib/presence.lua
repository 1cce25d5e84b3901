-- Nil where an ACL forbids the question.
local function is_subscribed(name)
  local reply = redis.pcall('PUBSUB', 'NUMSUB', K.workers .. ':' .. name)
  if not reply.err then return reply[2] > 0 end
end

-- A worker's subscription ends with its process, long before its silence shows.
local function has_died(name)
  return is_subscribed(name) == false and call('SISMEMBER', K.subscribed, name) == 1
end

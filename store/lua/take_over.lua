#!lua flags=allow-oom
-- Take over the entries of workers that are gone, and any that have been held for too long.
--
-- Keys: input, workers, subscribed, dead, metrics
-- Arguments: consumer, idle_ms, most, lost_reason, retention
-- Returns: {entries taken, entries lost, 1 if the caller has no subscription}
-- Guarantee: a live worker keeps its entries for idle_ms. A pending entry that someone deleted
--   leaves a dead letter and is counted.
-- include lib/basics.lua

local PAGE = 1000
local now, taken, lost = now_ms(), 0, 0

-- Nil where an ACL forbids the question.
local function is_subscribed(name)
  local reply = redis.pcall('PUBSUB', 'NUMSUB', K.workers .. ':' .. name)
  if not reply.err then return reply[2] > 0 end
end

local function is_silent(name)
  return (tonumber(call('ZSCORE', K.workers, name)) or 0) < now - SILENT_MS
end

-- A subscription ends with its process. Without one, only silence shows that a worker has gone.
local function is_gone(name)
  local subscribed = is_subscribed(name)
  if subscribed then return false end
  return is_silent(name) or (subscribed == false and call('SISMEMBER', K.subscribed, name) == 1)
end

local function claim(name, idle_ms)
  while taken + lost < args.most do
    local pending = call('XPENDING', K.input, GROUP, 'IDLE', idle_ms, '-', '+', PAGE, name)
    if #pending == 0 then return end
    for _, entry in ipairs(pending) do
      if #call('XCLAIM', K.input, GROUP, args.consumer, 0, entry[1], 'JUSTID') == 1 then
        taken = taken + 1
      else -- It is no longer in the stream, and XCLAIM has dropped it.
        lost = lost + 1
        dead_letter({'entry', entry[1]}, args.lost_reason)
      end
    end
  end
end

for _, fields in ipairs(call('XINFO', 'CONSUMERS', K.input, GROUP)) do
  local other = to_table(fields)
  -- The caller's own idle entries count too: it may never have got the reply that had them.
  local gone = other.name ~= args.consumer and is_gone(other.name)
  if other.pending > 0 then
    claim(other.name, gone and 0 or args.idle_ms)
  elseif gone then -- Only now: deleting a consumer would drop its pending entries too.
    call('XGROUP', 'DELCONSUMER', K.input, GROUP, other.name)
  end
end
count('lost', lost)

for _, name in ipairs(call('SMEMBERS', K.subscribed)) do
  if is_silent(name) and not is_subscribed(name) then call('SREM', K.subscribed, name) end
end
local own = is_subscribed(args.consumer)
call(own and 'SADD' or 'SREM', K.subscribed, args.consumer)
return {taken, lost, own == false and 1 or 0}

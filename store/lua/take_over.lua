#!lua flags=allow-oom
-- Take over the entries that no live worker holds, and any that have been held for too long.
--
-- Keys: input, ledger, finished, workers, subscribed, dead, dead_meter, metrics, settings
-- Arguments: consumer, idle_ms, most, lost_reason
-- Returns: {entries taken, entries lost, 1 if the caller has no subscription}
-- Guarantee: a live worker keeps its entries for idle_ms. Every entry that someone deleted before
--   it was processed is counted, and one that was pending leaves a dead letter.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/refusal.lua
-- include lib/presence.lua

local PAGE, MAX_LOOKED_AT = 1000, 5000
local now, taken, lost = now_ms(), 0, 0

local function is_silent(name)
  return (tonumber(call('ZSCORE', K.workers, name)) or 0) < now - SILENT_MS
end

local function is_gone(name)
  return has_died(name) or (is_silent(name) and not is_subscribed(name))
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
        account_for(1)
        dead_letter({'entry', entry[1]}, args.lost_reason)
      end
    end
  end
end

local function own_group()
  for _, fields in ipairs(call('XINFO', 'GROUPS', K.input)) do
    if to_table(fields).name == GROUP then return to_table(fields) end
  end
end

-- Entries that were handed out, are not finished, and are pending nowhere.
local function claim_dropped(delivered_to)
  local function is_dropped(id)
    return not is_finished(id) and #call('XPENDING', K.input, GROUP, id, id, 1) == 0
  end
  local id = first_unsettled()
  if not (id and not is_before(delivered_to, id) and is_dropped(id)) then return end
  for _ = 1, MAX_LOOKED_AT do
    if is_dropped(id) then
      call('XCLAIM', K.input, GROUP, args.consumer, 0, id, 'FORCE', 'JUSTID')
      taken = taken + 1
    end
    id = first_id(K.input, '(' .. id)
    if not id or is_before(delivered_to, id) then return end
  end
end

-- Entries that the stream was given, and that are neither done nor anywhere to be found.
-- While others wait this may be too few. It is exact once none does.
local function count_missing(pending)
  local info, is_idle = stream_info(K.input), pending == 0 and not first_unsettled()
  local missing = info['entries-added'] - number_in(K.ledger, 'accounted')
  if not is_idle then missing = math.max(0, missing - info.length - pending) end
  account_for(missing)
  call('HSET', K.ledger, 'added', info['entries-added'])
  lost = lost + math.max(0, missing)
end

local consumers, group = call('XINFO', 'CONSUMERS', K.input, GROUP), own_group()
if call('HEXISTS', K.ledger, 'added') == 0 then -- As in a namespace of the first release.
  call('HSET', K.ledger, 'finished_to', group['last-delivered-id'],
    'accounted', stream_info(K.input)['entries-added'])
end
join_runs()
claim_dropped(group['last-delivered-id'])
for _, fields in ipairs(consumers) do
  local other = to_table(fields)
  -- The caller's own idle entries count too: it may never have got the reply that had them.
  local gone = other.name ~= args.consumer and is_gone(other.name)
  if other.pending > 0 then
    claim(other.name, gone and 0 or args.idle_ms)
  elseif gone then -- Only now: deleting a consumer would drop its pending entries too.
    call('XGROUP', 'DELCONSUMER', K.input, GROUP, other.name)
  end
end
count_missing(own_group().pending)
count('lost', lost)

for _, name in ipairs(call('SMEMBERS', K.subscribed)) do
  if is_silent(name) and not is_subscribed(name) then call('SREM', K.subscribed, name) end
end
local own = is_subscribed(args.consumer)
call(own and 'SADD' or 'SREM', K.subscribed, args.consumer)
return {taken, lost, own == false and 1 or 0}

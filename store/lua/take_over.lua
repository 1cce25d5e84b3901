#!lua flags=allow-oom
-- Hand input entries over to the calling worker, if the worker that read them is gone or has left them
-- pending (read but not acknowledged) for too long.
--
-- Keys: input (the input stream), ledger and finished (which of its entries are finished), workers (their
--   heartbeats), subscribed (the workers that have subscribed to their Pub/Sub channel), dead (the dead
--   letters), dead_meter (their size), metrics, settings
-- Arguments:
--   `consumer`: the calling worker's name
--   `idle_ms`: how long an entry must have been pending before it is taken from a live worker
--   `most`: about how many entries to claim in one call
--   `lost_reason`: the reason to put in the dead letter of an entry that was deleted while pending
-- Returns: {the number of entries claimed, the number lost, 1 if the caller has no Pub/Sub subscription}
-- Guarantee: no entry is taken from a live worker until it has been pending for `idle_ms`. If another Redis
--   client deletes an entry before it is processed, the entry is counted as lost. If a worker had already
--   read that entry, a dead letter is written too.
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
      else -- The entry was deleted from the stream, so XCLAIM has removed it from the pending list.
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

-- Claim the entries that the consumer group has delivered, but that are neither finished nor pending for any
-- worker. This happens when someone deletes a consumer or moves the group forward.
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

-- Count as lost the entries that were added to the input, but are neither finished nor still in the stream.
-- While any entry is waiting to be processed, some lost entries may be missed. They are counted by a later
-- call, once no entry is waiting.
local function count_missing(pending)
  local info, is_idle = stream_info(K.input), pending == 0 and not first_unsettled()
  local missing = info['entries-added'] - number_in(K.ledger, 'accounted')
  if not is_idle then missing = math.max(0, missing - info.length - pending) end
  account_for(missing)
  call('HSET', K.ledger, 'added', info['entries-added'])
  lost = lost + math.max(0, missing)
end

local consumers, group = call('XINFO', 'CONSUMERS', K.input, GROUP), own_group()
if call('HEXISTS', K.ledger, 'added') == 0 then
  -- The ledger, which says which entries are finished, does not exist yet, as after an upgrade from release
  -- 0.1.0. Start the ledger at the last entry that the consumer group has delivered.
  call('HSET', K.ledger, 'finished_to', group['last-delivered-id'],
    'accounted', stream_info(K.input)['entries-added'])
end
join_runs()
claim_dropped(group['last-delivered-id'])
for _, fields in ipairs(consumers) do
  local other = to_table(fields)
  -- The calling worker also claims its own entries, once they have been pending for `idle_ms`. The
  -- worker may never have seen them, if Redis's reply to its read was lost.
  local gone = other.name ~= args.consumer and is_gone(other.name)
  if other.pending > 0 then
    claim(other.name, gone and 0 or args.idle_ms)
  elseif gone then
    -- Remove a dead worker from the consumer group only once it has no pending entries, because
    -- deleting a consumer also drops its pending entries.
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

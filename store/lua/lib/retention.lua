-- One script call deletes up to `ROUNDS` times `EXPIRED_AT_ONCE` records. That is more than a batch adds, so
-- deletion keeps up, and few enough not to block Redis for long.
local EXPIRED_AT_ONCE, ROUNDS = 3500, 3
local UNKNOWN_ID = 'unknown or expired id'

local function since_ms(now, setting)
  return math.max(0, now - math.floor(1000 * limit(setting)))
end

-- Delete up to `most` of the oldest records: those not among the newest `keep`, or older than `keep_from`
-- (Unix ms). Return the number of items removed from the expiry index.
local function drop_records(keep, keep_from, most)
  local ids, removed = index_pop(keep, keep_from, most)
  if #ids > 0 then call('HDEL', K.records, unpack(ids)) end
  return removed
end

local function expire_records(now)
  local fits_from = meter_keep_from(K.records_meter, limit('retention_bytes'))
  local keep_from = math.max(since_ms(now, 'retention_s'), fits_from)
  for _ = 1, ROUNDS do
    if drop_records(limit('retention_messages'), keep_from, EXPIRED_AT_ONCE) < EXPIRED_AT_ONCE then return end
  end
end

-- Trim the verdict stream. A verdict is kept for as long as its record, and until every consumer group has
-- acknowledged it.
local function trim_verdicts(now)
  local keep_from = string.format('%d-0', index_oldest_ms() or since_ms(now, 'retention_s'))
  local first = first_id(K.verdicts, '-')
  if not first or not is_before(first, keep_from) then return end
  local reader = slowest(readers(K.verdicts))
  if reader and is_before(reader.oldest, keep_from) then keep_from = reader.oldest end
  call('XTRIM', K.verdicts, 'MINID', keep_from)
end

local function trim_input()
  local groups = readers(K.input)
  if workers_group(groups).absent then return end
  groups[#groups + 1] = {oldest = first_unsettled()}
  local reader = slowest(groups)
  if reader then
    call('XTRIM', K.input, 'MINID', reader.oldest)
    meter_drop(K.input_meter, (id_parts(reader.oldest)))
  else
    call('XTRIM', K.input, 'MAXLEN', 0)
    call('DEL', K.input_meter)
  end
end

local function trim_dead_letters()
  local keep_from = meter_keep_from(K.dead_meter, within_share('dead_bytes', limit('max_dead_bytes')))
  if keep_from > 1 then call('XTRIM', K.dead, 'MINID', keep_from) end
end

-- Remove the oldest waiting labels from `list`, a sorted set of the ids whose labels arrived before
-- their messages. First remove those that arrived at or before `keep_from` (Unix ms), and then more
-- until at most `most` are left. Call `expire(id, record, came_at)` for each removed label whose
-- message has still not arrived.
local function pop_waiting(list, keep_from, most, expire)
  local excess = math.max(call('ZCOUNT', list, '-inf', keep_from), call('ZCARD', list) - most)
  if excess <= 0 then return end
  local popped = call('ZPOPMIN', list, math.min(excess, ROUNDS * EXPIRED_AT_ONCE))
  for i = 1, #popped, 2 do
    local record = cjson.decode(call('HGET', K.records, popped[i]) or '{}')
    if record.early then expire(popped[i], record, popped[i + 1]) end
  end
end

-- Turn labels that have waited too long for their messages into dead letters. A `forget` label instead moves
-- to a separate list, where other kinds of label cannot push it out. It waits there for up to `retention_s`,
-- as long as a record is kept.
local function expire_early_labels(now)
  pop_waiting(K.early, since_ms(now, 'early_label_wait_s'), within_share('early_labels', limit('max_early_labels')),
    function(id, record, came_at)
      if record.early == 'forget' then return call('ZADD', K.early_forgets, came_at, id) end
      call('HDEL', K.records, id)
      for reporter, label in pairs(record.early_reports or {}) do
        dead_letter({'id', id, 'label', label, 'reporter', reporter}, UNKNOWN_ID)
      end
      if record.early == 'report' then return end
      dead_letter({'id', id, 'label', record.early, 'audit', record.audit and '1' or '0',
        record.scope and 'scope', record.scope}, UNKNOWN_ID)
    end)
  pop_waiting(K.early_forgets, since_ms(now, 'retention_s'), limit('retention_messages'),
    function(id, record)
      if record.early == 'forget' then call('HDEL', K.records, id) end
    end)
end

local function apply_retention(now)
  trim_input()
  expire_records(now)
  trim_verdicts(now)
  expire_early_labels(now)
  trim_dead_letters()
end

local MAX_EXPIRED = 3500 -- More than a commit adds, and few enough to keep a script short.

local function expire_records(now)
  local keep_from = now - args.retention.message_ms
  local ids = index_pop(args.retention.messages, keep_from, MAX_EXPIRED)
  if #ids > 0 then call('HDEL', K.records, unpack(ids)) end
end

-- Verdicts last as long as their records, and until every consumer group has read them.
local function trim_verdicts(now)
  local oldest = index_oldest_ms() or math.max(0, now - args.retention.message_ms)
  local keep_from = string.format('%d-0', oldest)
  local first = first_id(K.verdicts, '-')
  if not first or not is_before(first, keep_from) then return end
  local reader = slowest(readers(K.verdicts))
  if reader and is_before(reader.oldest, keep_from) then keep_from = reader.oldest end
  call('XTRIM', K.verdicts, 'MINID', keep_from)
end

local function trim_input()
  local groups = readers(K.input)
  if workers_group(groups).absent then return end
  local reader = slowest(groups)
  if reader then
    call('XTRIM', K.input, 'MINID', reader.oldest)
  else
    call('XTRIM', K.input, 'MAXLEN', 0)
  end
end

local function expire_early_labels(now)
  local overdue = call('ZCOUNT', K.early, '-inf', now - args.retention.early_label_ms)
  local excess = math.max(overdue, call('ZCARD', K.early) - args.retention.early_labels)
  if excess <= 0 then return end
  local popped = call('ZPOPMIN', K.early, math.min(excess, MAX_EXPIRED))
  for i = 1, #popped, 2 do
    local id = popped[i]
    local record = cjson.decode(call('HGET', K.records, id) or '{}')
    if record.early then call('HDEL', K.records, id) end
    if record.early and record.early ~= 'forget' then -- A forget has done its work already.
      dead_letter({'id', id, 'label', record.early, 'audit', record.audit and 1 or 0},
        'unknown or expired id')
    end
  end
end

local function apply_retention(now)
  trim_input()
  expire_records(now)
  trim_verdicts(now)
  expire_early_labels(now)
end

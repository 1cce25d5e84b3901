local RECENT = 1000

local function label_coverage()
  local ids = call('LRANGE', K.order, -RECENT, -1)
  if #ids == 0 then return nil end
  for i = 1, #ids do ids[i] = string.sub(ids[i], 15) end
  local labelled = 0
  for _, record in ipairs(call('HMGET', K.records, unpack(ids))) do
    if record and string.find(record, ',"label":', 1, true) then labelled = labelled + 1 end
  end
  return tostring(labelled / #ids)
end

-- The part of the metrics that also changes while no worker runs, as a flat list.
local function queue_status(now)
  local input = workers_group(readers(K.input))
  local oldest = input.oldest and id_parts(input.oldest) or now
  return {
    'backlog', input.behind + unpublished_lessons(),
    'backlog_age_s', string.format('%.1f', math.max(0, now - oldest) / 1000),
    'workers', call('ZCOUNT', K.workers, now - SILENT_MS, '+inf'),
    'early_labels', call('ZCARD', K.early),
  }
end

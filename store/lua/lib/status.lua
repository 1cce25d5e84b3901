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

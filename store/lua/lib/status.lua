-- Return the consumer groups, other than the workers' group, that have entries left to read or acknowledge in
-- the input or the verdict stream.
local function groups_behind(now)
  local found = {}
  for _, stream in ipairs({K.verdicts, K.input}) do
    for _, group in ipairs(readers(stream)) do
      if group.oldest and (stream ~= K.input or group.name ~= GROUP) then
        group.age_ms = math.max(0, now - id_parts(group.oldest))
        found[#found + 1] = group
      end
    end
  end
  return found
end

local function seconds(ms)
  return string.format('%.1f', ms / 1000)
end

-- Write the metrics that can change even while no worker runs, such as the backlog and the number of live
-- workers. Also list the consumer groups that are behind.
local function write_status(now)
  local named, unread, unread_ms = {}, 0, 0
  for i, group in ipairs(groups_behind(now)) do
    named[2 * i - 1] = group.stream .. ' ' .. group.name
    named[2 * i] = group.behind .. ' ' .. seconds(group.age_ms)
    unread, unread_ms = math.max(unread, group.behind), math.max(unread_ms, group.age_ms)
  end
  call('DEL', K.groups)
  if #named > 0 then call('HSET', K.groups, unpack(named, 1, math.min(#named, 2000))) end

  local input = workers_group(readers(K.input))
  local workers = call('ZCOUNT', K.workers, now - SILENT_MS, '+inf')
  call('HSET', K.metrics,
    'backlog', input.behind + unpublished_lessons(),
    'backlog_age_s', seconds(input.oldest and math.max(0, now - id_parts(input.oldest)) or 0),
    'unread', unread,
    'unread_age_s', seconds(unread_ms),
    'workers', workers,
    'early_labels', call('ZCARD', K.early))
  if workers == 0 then set_figure('throughput', 0) end
end

-- The consumer groups that are not the workers', and have entries left to read or acknowledge.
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

-- The part of the metrics that also changes while no worker runs, as a flat list.
local function queue_status(now)
  local input = workers_group(readers(K.input))
  local unread, unread_ms = 0, 0
  for _, group in ipairs(groups_behind(now)) do
    unread, unread_ms = math.max(unread, group.behind), math.max(unread_ms, group.age_ms)
  end
  return {
    'backlog', input.behind + unpublished_lessons(),
    'backlog_age_s', seconds(input.oldest and math.max(0, now - id_parts(input.oldest)) or 0),
    'unread', unread,
    'unread_age_s', seconds(unread_ms),
    'workers', call('ZCOUNT', K.workers, now - SILENT_MS, '+inf'),
    'early_labels', call('ZCARD', K.early),
  }
end

-- Write that part, and the names of the groups that are behind.
local function write_status(now)
  local named = {}
  for i, group in ipairs(groups_behind(now)) do
    named[2 * i - 1] = group.stream .. ' ' .. group.name
    named[2 * i] = group.behind .. ' ' .. seconds(group.age_ms)
  end
  call('DEL', K.groups)
  if #named > 0 then call('HSET', K.groups, unpack(named, 1, math.min(#named, 2000))) end
  call('HSET', K.metrics, unpack(queue_status(now)))
  if number_in(K.metrics, 'workers') == 0 then set_figure('throughput', 0) end
end

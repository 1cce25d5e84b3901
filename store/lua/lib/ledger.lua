-- The ledger says which input entries the workers have finished. The consumer group cannot: an
-- entry that XGROUP DELCONSUMER has dropped looks to it like one that was acknowledged.
--
-- K.ledger has `finished_to`, the id up to which all are finished; `accounted`, how many were
-- finished or counted as lost; and `added`, how many the stream had been given at the last look.
-- K.finished has the runs of finished entries beyond that id, as "<first, padded> <first> <last>".

local MAX_RUNS_JOINED = 2000 -- In one script.

local function padded(id)
  local ms, sequence = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #ms) .. ms .. string.rep('0', 20 - #sequence) .. sequence
end

local function ends_of(run)
  return string.match(run, ' (%S+) (%S+)')
end

local function finished_to()
  return call('HGET', K.ledger, 'finished_to') or '0-0'
end

-- The oldest entry that the input must keep for the workers.
local function first_unsettled()
  return first_id(K.input, '(' .. finished_to())
end

local function is_finished(id)
  if not is_before(finished_to(), id) then return true end
  local run = call('ZREVRANGEBYLEX', K.finished, '(' .. padded(id) .. '!', '-', 'LIMIT', 0, 1)[1]
  return run ~= nil and not is_before(select(2, ends_of(run)), id)
end

local function add_run(first, last)
  if first ~= last then call('ZREMRANGEBYLEX', K.finished, '[' .. padded(first), '(' .. padded(last) .. '!') end
  call('ZADD', K.finished, 0, padded(first) .. ' ' .. first .. ' ' .. last)
end

local function account_for(entries)
  call('HINCRBY', K.ledger, 'accounted', entries)
end

-- Move `finished_to` over the runs that follow it with no entry in between.
local function join_runs()
  local reached = finished_to()
  for _ = 1, MAX_RUNS_JOINED do
    local run = call('ZRANGE', K.finished, 0, 0)[1]
    if not run then break end
    local first, last = ends_of(run)
    local following = first_id(K.input, '(' .. reached)
    if following and is_before(following, first) then break end
    call('ZREM', K.finished, run)
    if is_before(reached, last) then
      reached = last
      call('HSET', K.ledger, 'finished_to', reached)
    end
  end
end

-- The workers' view of the input. With no group yet, all of it waits.
local function workers_group(groups)
  for _, group in ipairs(groups) do
    if group.name == GROUP then
      local first = call('HEXISTS', K.ledger, 'added') == 1 and first_unsettled()
      if first and (not group.oldest or is_before(first, group.oldest)) and not is_finished(first) then
        group.oldest, group.behind = first, group.behind + 1 -- At least this one has been dropped.
      end
      return group
    end
  end
  return {name = GROUP, behind = call('XLEN', K.input), oldest = first_id(K.input, '-'), absent = true}
end

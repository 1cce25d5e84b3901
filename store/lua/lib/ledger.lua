-- The ledger records which input entries the workers have finished. The consumer group cannot show this:
-- XGROUP DELCONSUMER drops a consumer's pending entries, and they then look as if they had been acknowledged.
--
-- The hash K.ledger has these fields:
--   `finished_to`: the stream id up to which all entries are finished
--   `accounted`: how many entries have been finished or counted as lost
--   `added`: how many entries had ever been added to the stream, at the last check
-- The sorted set K.finished holds the finished entries after `finished_to`, as ranges of ids, which the code
-- calls runs. Each is "<first id, zero-padded for sorting> <first id> <last id>".

-- One script call merges at most `MAX_RUNS_JOINED` ranges of finished entries, so that it stays short.
local MAX_RUNS_JOINED = 2000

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

-- Return the id of the oldest input entry that the workers may still need, or nil if there is none.
-- That is the first entry after `finished_to`, the id up to which all entries are finished.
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

-- Advance `finished_to`, the id up to which all input entries are finished, over each range of finished
-- entries that directly follows it. Stop at the first unfinished entry.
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

-- Return the workers' consumer group from `groups`, with its backlog (`behind`) and its oldest unfinished
-- entry (`oldest`). If the group does not exist yet, the whole input stream is its backlog.
local function workers_group(groups)
  for _, group in ipairs(groups) do
    if group.name == GROUP then
      local first = call('HEXISTS', K.ledger, 'added') == 1 and first_unsettled()
      if first and (not group.oldest or is_before(first, group.oldest)) and not is_finished(first) then
        -- The entry `first` is unfinished, but the consumer group no longer lists it as pending, as after
        -- XGROUP DELCONSUMER. Add it to the backlog. Any later entries in the same state are not counted.
        group.oldest, group.behind = first, group.behind + 1
      end
      return group
    end
  end
  return {name = GROUP, behind = call('XLEN', K.input), oldest = first_id(K.input, '-'), absent = true}
end

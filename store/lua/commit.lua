#!lua flags=allow-oom
-- Carry out a worker's plan for some input entries, and acknowledge them: all of it or none.
--
-- Keys: input, records, order, early, verdicts, unsure, dead, log, state, metrics
-- Arguments: cursor, consumer, the retention settings, and the fields of `worker.plan.Writes`.
--   ARGV[2] is the lessons, encoded.
-- Returns: 'done'; 'taken over' if another worker has taken an entry over; or, if the plan assumed
--   other records or another generation, {generation, reset_at, the records as they are}.
-- Guarantee: an entry takes effect once, because only a worker that still holds it can commit it.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/log.lua
-- include lib/verdicts.lua
-- include lib/retention.lua

local MAX_DEAD_FIELDS = 2000
local CONTRACT_FIELDS = {id = true, text = true, sender = true, label = true, audit = true}

local function holds_all(entries)
  local held = {}
  local pending = call('XPENDING', K.input, GROUP, entries[1], entries[#entries], 10000, args.consumer)
  for _, entry in ipairs(pending) do held[entry[1]] = true end
  for _, id in ipairs(entries) do
    if not held[id] then return false end
  end
  return true
end

local function refuse(entry_id, reason)
  local entry = call('XRANGE', K.input, entry_id, entry_id)[1]
  local fields, kept = entry and entry[2] or {}, {}
  for i = 1, #fields, 2 do
    local name = fields[i]
    if name ~= 'reason' and name ~= 'entry' and (i < MAX_DEAD_FIELDS or CONTRACT_FIELDS[name])
        and #kept < 2 * MAX_DEAD_FIELDS then
      kept[#kept + 1] = name
      kept[#kept + 1] = fields[i + 1]
    end
  end
  kept[#kept + 1] = 'entry'
  kept[#kept + 1] = entry_id
  dead_letter(kept, reason)
end

if not is_in_history(args.cursor) then return redis.error_reply(FORKED) end
if not holds_all(args.entries) then return 'taken over' end

local generation = number_in(K.state, 'generation')
local current = #args.ids > 0 and call('HMGET', K.records, unpack(args.ids)) or {}
local as_assumed = generation == args.generation
for i = 1, #current do
  as_assumed = as_assumed and current[i] == (args.assumed[i] or false)
end
if not as_assumed then return {generation, number_in(K.state, 'reset_at'), current} end

local now = now_ms()
if #args.records > 0 then call('HSET', K.records, unpack(args.records)) end
if #args.created > 0 then
  local stamp, items = string.format('%013d ', now), args.created
  for i = 1, #items do items[i] = stamp .. items[i] end
  call('RPUSH', K.order, unpack(items))
end
for _, id in ipairs(args.waiting) do call('ZADD', K.early, 'NX', now, id) end
for _, id in ipairs(args.no_longer_waiting) do call('ZREM', K.early, id) end
publish_verdicts(args.verdicts)
for _, refused in ipairs(args.refused) do refuse(refused[1], refused[2]) end
if args.lessons > 0 then append(ARGV[2], args.lessons) end
count('duplicates', args.duplicates)
count('lost', args.lost)
call('XACK', K.input, GROUP, unpack(args.entries))
apply_retention(now)
return 'done'

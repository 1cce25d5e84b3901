#!lua flags=allow-oom
-- Carry out a worker's plan for some input entries, and acknowledge them: all of it or none.
--
-- Keys: input, records, order, early, forgotten, verdicts, unsure, dead, log, state, metrics
-- Arguments: cursor, consumer; entries, in order; ids, with the records and the generation that the
--   plan assumed; the fields of `worker.plan.Writes`; the counts of lessons and of lost entries;
--   the retention settings. ARGV[2] is the lessons, encoded.
-- Returns: 'done'; 'taken over' if another worker has taken an entry over; or, if the plan assumed
--   other records or another generation, the records as they are.
-- Guarantee: an entry takes effect once, because only a worker that still holds it can commit it.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/log.lua
-- include lib/verdicts.lua
-- include lib/retention.lua

local MAX_DEAD_FIELDS, MAX_DEAD_BYTES, MAX_FORGOTTEN = 2000, 256 * 1024, 200000

local function holds_all(entries)
  local held, last = {}, entries[#entries]
  for _, entry in ipairs(call('XPENDING', K.input, GROUP, entries[1], last, 10000, args.consumer)) do
    held[entry[1]] = true
  end
  for _, id in ipairs(entries) do
    if not held[id] then return false end
  end
  return true
end

local function refuse(entry_id, reason)
  local entry = call('XRANGE', K.input, entry_id, entry_id)[1]
  local fields, kept, room, is_cut = entry and entry[2] or {}, {}, MAX_DEAD_BYTES, false
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if #kept >= MAX_DEAD_FIELDS or #name > room then
      is_cut = true
    elseif name ~= 'reason' and name ~= 'entry' then
      -- A huge text leaves room for the id and the label after it.
      local allowed = math.floor(room / 2)
      is_cut = is_cut or #value > allowed
      kept[#kept + 1] = name
      kept[#kept + 1] = string.sub(value, 1, allowed)
      room = math.max(0, room - #name - #kept[#kept])
    end
  end
  if is_cut then
    kept[#kept + 1] = 'truncated'
    kept[#kept + 1] = 1
  end
  kept[#kept + 1] = 'entry'
  kept[#kept + 1] = entry_id
  dead_letter(kept, reason)
end

-- Only this script knows the position that the lessons get, so it finishes their records.
local function note_lessons(position)
  local ending, taught = string.format(',"taught_at":%d}', position), args.taught
  for i = 2, #taught, 2 do taught[i] = taught[i] .. ending end
  if #taught > 0 then call('HSET', K.records, unpack(taught)) end
  for _, key in ipairs(args.forgotten) do call('ZADD', K.forgotten, position, key) end
  if #args.forgotten > 0 then call('ZREMRANGEBYRANK', K.forgotten, 0, -MAX_FORGOTTEN - 1) end
end

if not is_in_history(args.cursor) then return redis.error_reply(FORKED) end
if not holds_all(args.entries) then return 'taken over' end

local current = #args.ids > 0 and call('HMGET', K.records, unpack(args.ids)) or {}
local as_assumed = number_in(K.state, 'generation') == args.generation
for i = 1, #current do
  as_assumed = as_assumed and current[i] == (args.assumed[i] or false)
end
if not as_assumed then return current end

local now = now_ms()
if #args.records > 0 then call('HSET', K.records, unpack(args.records)) end
if args.lessons > 0 then note_lessons(append(ARGV[2], args.lessons)) end
if #args.created > 0 then
  local stamp, items = string.format('%013d ', now), args.created
  for i = 1, #items do items[i] = stamp .. items[i] end
  call('RPUSH', K.order, unpack(items))
end
for _, id in ipairs(args.waiting) do call('ZADD', K.early, 'NX', now, id) end
for _, id in ipairs(args.no_longer_waiting) do call('ZREM', K.early, id) end
publish_verdicts(args.verdicts)
for _, refused in ipairs(args.refused) do refuse(refused[1], refused[2]) end
count('duplicates', args.duplicates)
count('lost', args.lost)
call('XACK', K.input, GROUP, unpack(args.entries))
apply_retention(now)
return 'done'

#!lua flags=allow-oom
-- Publish what applying the log gave: verdicts, totals and the rolling figures.
--
-- Keys: log, state, records, verdicts, unsure, metrics, history, scores
-- Arguments: cursor; outcomes, one for each entry up to the cursor; figures, as at the cursor.
--   ARGV[2], if given, is the spread of the windows' scores.
-- Returns: the first position that this call published, or one past the cursor.
-- Guarantee: each position is published once, in order, by whichever worker passes it first.
-- include lib/basics.lua
-- include lib/log.lua
-- include lib/verdicts.lua


-- Each ending is the verdict as a JSON object without its opening brace.
local function add_to_records(verdicts, endings)
  local ids, updates = {}, {}
  for i, verdict in ipairs(verdicts) do ids[i] = verdict[1] end
  for i, record in ipairs(call('HMGET', K.records, unpack(ids))) do
    if record and not string.find(record, ',"verdict":', 1, true) then
      updates[#updates + 1] = ids[i]
      updates[#updates + 1] = string.sub(record, 1, -2) .. ',' .. endings[i]
    end
  end
  if #updates > 0 then call('HSET', K.records, unpack(updates)) end
end

if not is_in_history(args.cursor) then return redis.error_reply(FORKED) end

local position, published = args.cursor[1], number_in(K.state, 'published')
if position < published then return position + 1 end
local first = args.outcomes[1] and args.outcomes[1].position or position + 1
if first > published + 1
    and #call('XRANGE', K.log, published + 1, first - 1, 'COUNT', 1) > 0 then
  -- A failover took back verdicts that this worker no longer has.
  return redis.error_reply(FORKED)
end

for _, outcome in ipairs(args.outcomes) do
  if outcome.position > published then
    if outcome.clears_metrics then
      for _, total in ipairs(TOTALS) do call('HSET', K.metrics, total, 0) end
      call('DEL', K.history, K.scores)
    end
    if #outcome.verdicts > 0 then
      add_to_records(outcome.verdicts, outcome.endings)
      publish_verdicts(outcome.verdicts)
    end
    count('learned', outcome.learned)
    count('drifts', outcome.drifts)
    call('HSET', K.state, 'published', outcome.position, 'published_total', outcome.total)
  end
end
if #args.figures > 0 then call('HSET', K.metrics, unpack(args.figures)) end
if #args.undefined > 0 then call('HDEL', K.metrics, unpack(args.undefined)) end
if ARGV[2] ~= '' then call('SET', K.scores, ARGV[2]) end
return published + 1

#!lua flags=allow-oom
-- A worker's regular call: it is alive (or leaving), retention applies, and the metrics are current.
--
-- Keys: workers, metrics, history, state, probes, answers, and those of lib/retention.lua
-- Arguments: consumer, leaving, both thresholds, retention
-- Returns: the backlog.
-- Guarantee: however many workers call, the history gets a point every 5 s, and is bounded.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/expiry_index.lua
-- include lib/retention.lua
-- include lib/status.lua

local POINT_MS, MAX_POINTS, RATE_MS, PROBE_MS = 5000, 17280, 900, 10000
local COVERAGE_OF = 1000 -- The newest messages.

local function label_horizon_s(now)
  local longest_ms = args.retention.message_ms
  local ms = index_size() >= args.retention.messages and now - index_oldest_ms() or longest_ms
  return math.floor(math.min(ms, longest_ms) / 1000)
end

local function label_coverage()
  local ids, labelled = index_newest(COVERAGE_OF), 0
  if #ids == 0 then return nil end
  for _, record in ipairs(call('HMGET', K.records, unpack(ids))) do
    -- Decoding them all would hold Redis up for milliseconds. In a text, the quotes are escaped.
    if record and string.find(record, '"label":', 1, true) then labelled = labelled + 1 end
  end
  return tostring(labelled / #ids)
end

local function update_rates(now)
  local elapsed, scored = now - number_in(K.state, 'rate_at'), number_in(K.metrics, 'scored')
  if elapsed < RATE_MS and not args.leaving then return end
  local new = math.max(0, scored - number_in(K.state, 'rate_scored'))
  set_figure('throughput', string.format('%.1f', new * 1000 / math.max(elapsed, RATE_MS)))
  call('HSET', K.state, 'rate_at', now, 'rate_scored', scored)
  set_figure('label_coverage', label_coverage())
end

local now = now_ms()
call('ZREMRANGEBYSCORE', K.workers, '-inf', now - SILENT_MS)
if args.leaving then call('ZREM', K.workers, args.consumer) else call('ZADD', K.workers, now, args.consumer) end
apply_retention(now)
for _, stream in ipairs({K.probes, K.answers}) do call('XTRIM', stream, 'MINID', now - PROBE_MS) end

for _, total in ipairs(TOTALS) do call('HSETNX', K.metrics, total, 0) end
update_rates(now)
call('HSET', K.metrics, 'updated_at', now, 'label_horizon_s', label_horizon_s(now),
  'spam_threshold', args.spam_threshold, 'unsure_threshold', args.unsure_threshold,
  unpack(queue_status(now)))
if number_in(K.metrics, 'workers') == 0 then set_figure('throughput', 0) end

local last = call('XREVRANGE', K.history, '+', '-', 'COUNT', 1)[1]
if args.leaving or not last or now - id_parts(last[1]) >= POINT_MS then
  call('XADD', K.history, 'MAXLEN', '~', MAX_POINTS, '*', unpack(call('HGETALL', K.metrics)))
end
return number_in(K.metrics, 'backlog')

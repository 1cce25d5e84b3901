#!lua flags=allow-oom
-- Record that a worker is alive (or is stopping), delete the data that has expired, and update the metrics.
-- Each worker calls this about once a second.
--
-- Keys: workers, the time of each worker's last heartbeat; configured, the shared settings that each worker
--   was started with; history, a stream of past values of the metrics; and the keys of the included files
-- Arguments: `consumer`, the worker's name; `leaving`, true if the worker is stopping; `configured`, the
--   shared settings that the worker was started with, as JSON
-- Returns: `store.processes.workers.Beat`.
-- Guarantee: the history of the metrics gets one point every 5 s however many workers there are, and its
--   length is limited.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/refusal.lua
-- include lib/expiry_index.lua
-- include lib/retention.lua
-- include lib/memory.lua
-- include lib/fitting.lua
-- include lib/generations.lua
-- include lib/status.lua
-- include lib/counts.lua
-- include lib/delivered.lua
-- include lib/policy.lua
-- include lib/campaigns.lua
-- include lib/variants.lua
-- include lib/customers.lua

local POINT_MS, MAX_POINTS, RATE_MS = 5000, 17280, 900
-- A campaign stays listed as suspicious for `SUSPICIOUS_MS` milliseconds after the last message
-- that made it suspicious, such as a message of a flood.
local SUSPICIOUS_MS = 3600000
-- The metric `label_coverage`, the share of messages that have a label, is measured over the newest
-- `COVERAGE_OF` records. They are read `COVERAGE_PAGE` at a time, and reading stops early after
-- `COVERAGE_BYTES` bytes.
local COVERAGE_OF, COVERAGE_PAGE, COVERAGE_BYTES = 1000, 50, 1024 * 1024

local function label_horizon_s(now)
  local oldest = index_oldest_ms()
  local is_full = index_size() >= limit('retention_messages')
    or oldest and number_in(K.metrics, 'retention_shortened') == 1
    or oldest and meter_keep_from(K.records_meter, limit('retention_bytes')) > since_ms(now, 'retention_s') + 1
  return math.floor(math.min(is_full and (now - oldest) / 1000 or math.huge, limit('retention_s')))
end

local function label_coverage()
  local ids, seen, messages, labelled, bytes = index_newest(COVERAGE_OF), 0, 0, 0, 0
  while seen < #ids and bytes < COVERAGE_BYTES do
    local last = #ids - seen
    for _, record in ipairs(call('HMGET', K.records, unpack(ids, math.max(1, last - COVERAGE_PAGE + 1), last))) do
      -- Search each record's JSON for strings such as `"label":`, because decoding all the records would
      -- block Redis for milliseconds. A message's text cannot match, since JSON escapes the quotes in it.
      record = record or ''
      if not (string.find(record, '"is_report":', 1, true) or string.find(record, '"is_so_far":', 1, true)) then
        messages = messages + 1
        if string.find(record, '"label":', 1, true) then labelled = labelled + 1 end
      end
      seen, bytes = seen + 1, bytes + #record
    end
  end
  return messages > 0 and tostring(labelled / messages) or nil
end

local function note_workers(now)
  call('ZADD', K.workers, args.leaving and 0 or now, args.consumer)
  call('HSET', K.configured, args.consumer, args.configured)
  for _, name in ipairs(call('ZRANGEBYSCORE', K.workers, '-inf', now - SILENT_MS)) do
    call('ZREM', K.workers, name)
    call('HDEL', K.configured, name)
  end
end

local function update_rates(now)
  local elapsed, scored = now - number_in(K.state, 'rate_at'), number_in(K.metrics, 'scored')
  if elapsed < RATE_MS and not args.leaving then return end
  local new = math.max(0, scored - number_in(K.state, 'rate_scored'))
  set_figure('throughput', string.format('%.1f', new * 1000 / math.max(elapsed, RATE_MS)))
  call('HSET', K.state, 'rate_at', now, 'rate_scored', scored)
  set_figure('label_coverage', label_coverage())
end

-- If Redis has run short of memory, trim each of these to its share of memory (see lib/shares.lua): the
-- remembered file rows, the hourly counts, the history of the metrics, the ids of blocked messages that were
-- later labelled ham (`released`), the customers and the campaigns.
local function trim_to_shares()
  if call('HEXISTS', K.memory, 'fit_to') == 0 then return end
  trim_generations(K.rows, K.older_rows)
  trim_generations(K.taught, K.older_taught)
  trim_counts(within_share('counts', math.huge))
  call('XTRIM', K.history, 'MAXLEN', '~', within_share('history', MAX_POINTS))
  call('XTRIM', K.released, 'MAXLEN', '~', within_share('released', math.huge))
  trim_customers()
  local excess = call('ZCARD', K.active) - within_share('campaigns', math.huge)
  if excess > 0 then drop_campaigns(call('ZRANGE', K.busiest, 0, math.min(excess, 1000) - 1)) end
end

local now = now_ms()
note_workers(now)
mark_all_delivered()
apply_retention(now)
local has_more_to_drop = fit_memory(now, server_memory())
expire_counts(now)
expire_rules(now)
expire_campaigns(now)
expire_variants(now)
expire_customers(now)
call('ZREMRANGEBYSCORE', K.suspicious, '-inf', now - number_in(K.policy_state, 'lag_ms') - SUSPICIOUS_MS)
call('HSET', K.metrics, 'suspicious_campaigns', call('ZCARD', K.suspicious))

for _, total in ipairs(TOTALS) do call('HSETNX', K.metrics, total, 0) end
update_rates(now)
call('HSET', K.metrics, 'updated_at', now, 'label_horizon_s', label_horizon_s(now))
write_status(now)
local is_full = write_memory(now)

local last = call('XREVRANGE', K.history, '+', '-', 'COUNT', 1)[1]
if args.leaving or not last or now - id_parts(last[1]) >= POINT_MS then
  call('XADD', K.history, 'MAXLEN', '~', MAX_POINTS, '*', unpack(call('HGETALL', K.metrics)))
  trim_to_shares()
end
return {number_in(K.metrics, 'backlog'), has_more_to_drop and 1 or 0,
  number_in(K.metrics, 'retention_shortened'), is_full and 1 or 0}

#!lua flags=allow-oom
-- Write a worker's changes and acknowledge their input entries: all of it or none.
--
-- Keys: records, early, forgotten, to_erase, verdicts, unsure, history, scores, taught,
--   older_taught, questions, observations, policy_state, released, and those of its includes
-- Arguments: changes (`store.commit.Changes`). The blob is the log entry to append.
-- Returns: `store.commit.Committed`.
-- Guarantee: an entry takes effect once, because only a worker that still holds it can commit it.
--   Each position of the log is published once, in order, by whichever worker passes it first.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/streams.lua
-- include lib/ledger.lua
-- include lib/meter.lua
-- include lib/refusal.lua
-- include lib/generations.lua
-- include lib/log.lua
-- include lib/expiry_index.lua
-- include lib/counts.lua
-- include lib/campaigns.lua
-- include lib/variants.lua

local MAX_HELD, MAX_FORGOTTEN, MAX_UNSURE = 10000, 400000, 1000
local MAX_QUESTIONS, MAX_OBSERVATIONS, MAX_RELEASED = 2000, 100, 100000
local changes = args.changes
local records, new, publication = changes.records, changes.new, changes.publication
local position, published = changes.cursor[1], number_in(K.state, 'published')

local function reply(conflict)
  local state = call('HMGET', K.state, 'head', 'chain', 'total', 'published')
  return {conflict or false, publication and 1 or 0, unpack(state)}
end

-- Return some columns without the rows whose ids are in a set.
local function without(columns, names, ids)
  local kept = {}
  for _, name in ipairs(names) do kept[name] = {} end
  for i, id in ipairs(columns.ids) do
    if not ids[id] then
      for name, column in pairs(kept) do column[#column + 1] = columns[name][i] end
    end
  end
  return kept
end

-- Another worker has published the entry: leave out its verdicts and its records.
local function drop_publication()
  local theirs = {}
  for _, id in ipairs(publication.ids) do theirs[id] = true end
  records = without(records, {'ids', 'assumed', 'new'}, theirs)
  changes.verdicts = without(changes.verdicts, {'ids', 'verdicts', 'scores', 'models', 'reasons', 'campaigns'}, theirs)
  publication, changes.observed = nil, nil
end

local function holds_all(entries)
  if #entries == 0 then return true end
  local held, first, last = {}, unpack(changes.span)
  -- Whoever has finished an ordinary message has left its record, so the two ends are proof enough.
  if #entries == #new.ids then
    return #call('XPENDING', K.input, GROUP, entries[1], entries[1], 1, changes.consumer) == 1
      and #call('XPENDING', K.input, GROUP, entries[#entries], entries[#entries], 1, changes.consumer) == 1
  end
  for _, entry in ipairs(call('XPENDING', K.input, GROUP, first, last, MAX_HELD, changes.consumer)) do
    held[entry[1]] = true
  end
  for _, id in ipairs(entries) do
    if not held[id] then return false end
  end
  return true
end

-- A failover can take back verdicts that this worker no longer has.
local function skips_unpublished_entries()
  local last = publication and publication.position - 1 or changes.figures and position or 0
  return last > published and #call('XRANGE', K.log, published + 1, last, 'COUNT', 1) > 0
end

local function is_as_assumed()
  if changes.generation and changes.generation ~= number_in(K.state, 'generation') then return false end
  for _, record in ipairs(#new.ids > 0 and call('HMGET', K.records, unpack(new.ids)) or {}) do
    if record then return false end
  end
  if #records.ids == 0 then return true end
  for i, record in ipairs(call('HMGET', K.records, unpack(records.ids))) do
    if record ~= records.assumed[i] then return false end
  end
  return true
end

-- Or each worker would block some ham of its own before it noticed that the traffic is unfamiliar.
local function has_missed_a_hold()
  if not changes.observed or #changes.entries == 0 then return false end
  local begun_by = call('HGET', K.policy_state, 'hold_begun_by') or ''
  return begun_by ~= changes.observed.hold_begun_by and string.match(begun_by, '^(.*) ') ~= changes.consumer
end

local function push_newest(key, items, most)
  if #items == 0 then return end
  call('LPUSH', key, unpack(items))
  call('LTRIM', key, 0, most - 1)
end

local function write_observed(observed)
  if #observed.new == 0 then return end
  push_newest(K.observations, observed.new, MAX_OBSERVATIONS)
  local total = call('HINCRBY', K.policy_state, 'observed', #observed.new)
  if observed.begins_hold then call('HSET', K.policy_state, 'hold_begun_by', changes.consumer .. ' ' .. total) end
end

-- Say whether a record has a field. In a text, the quotes are escaped.
local function has_field(json, name)
  return string.find(json, '"' .. name .. '":', 1, true) ~= nil
end

-- A record is metered whole when it enters the expiry index, and after that by what it grows.
local function meter_records(now)
  local entering, bytes = {}, new.size
  for _, id in ipairs(#records.ids > 0 and changes.verdicts.ids or {}) do entering[id] = true end
  for _, id in ipairs(changes.no_messages) do entering[id] = true end
  for i, id in ipairs(records.ids) do
    local old, new = records.assumed[i], records.new[i]
    if entering[id] then
      bytes = bytes + #(new or old or '')
    elseif old and new and #new > #old and (has_field(new, 'verdict') or has_field(new, 'is_report')) then
      bytes = bytes + #new - #old
    end
  end
  if bytes > 0 then meter_add(K.records_meter, now, bytes) end
end

local function write_records(now)
  local fields, n, taught = {}, 2 * #new.ids, {}
  local new_ids, new_records = new.ids, new.records
  for i = 1, #new_ids do fields[2 * i - 1], fields[2 * i] = new_ids[i], new_records[i] end
  for i, json in ipairs(records.new) do
    if json then
      fields[n + 1], fields[n + 2], n = records.ids[i], json, n + 2
      local old = records.assumed[i]
      if old and has_field(old, 'is_report') and not has_field(json, 'is_report') then
        index_disown(records.ids[i]) -- A message has taken a report's id.
      end
      local row = changes.records.taught[records.ids[i]]
      if row then taught[#taught + 1], taught[#taught + 2] = row[1], row[2] end
    end
  end
  if n > 0 then call('HSET', K.records, unpack(fields)) end
  meter_records(now)
  remember(K.taught, K.older_taught, taught)
end

local function write_labels(now)
  if changes.steps > 0 then
    local appended = append(blob, changes.steps)
    for _, key in ipairs(changes.forgotten) do call('ZADD', K.forgotten, appended, key) end
    if #changes.forgotten > 0 then call('ZREMRANGEBYRANK', K.forgotten, 0, -MAX_FORGOTTEN - 1) end
  end
  for _, id in ipairs(changes.waiting) do call('ZADD', K.early, 'NX', now, id) end
  for _, id in ipairs(changes.no_longer_waiting) do
    call('ZREM', K.early, id)
    call('ZREM', K.early_forgets, id)
  end
  if #changes.to_erase > 0 then
    call('SADD', K.to_erase, unpack(changes.to_erase))
    forget_examples(changes.to_erase)
    forget_variants(changes.to_erase)
  end
  for _, fields in ipairs(changes.requeued) do call('XADD', K.input, '*', unpack(fields)) end
  if #changes.no_messages > 0 then index_add(changes.no_messages, now) end
end

local function write_verdicts(now)
  local columns, stream = changes.verdicts, K.verdicts
  local ids, verdicts, scores, models = columns.ids, columns.verdicts, columns.scores, columns.models
  local reasons, campaigns = columns.reasons, columns.campaigns
  if #ids > 0 then mend_lags(stream) end
  local function add(i, ...)
    call('XADD', stream, '*', 'id', ids[i], 'verdict', verdicts[i], 'score', scores[i], 'model', models[i], ...)
  end
  for i = 1, #ids do
    local reason, campaign = reasons[i], campaigns[i]
    if reason == '' then
      if campaign == '' then add(i) else add(i, 'campaign', campaign) end
    elseif campaign == '' then
      add(i, 'reason', reason)
    else
      add(i, 'reason', reason, 'campaign', campaign)
    end
  end
  count('scored', #ids)
  if #ids > 0 and not (publication and publication.is_indexed) then index_add(ids, now) end
  push_newest(K.unsure, changes.doubtful, MAX_UNSURE)
  if changes.counts then add_counts(changes.counts, now) end
  if changes.observed then write_observed(changes.observed) end
end

local function add_totals(totals)
  for _, total in ipairs(TOTALS) do count(total, totals[total]) end
end

local function write_publication(now)
  if publication.clears_metrics then
    for _, total in ipairs(TOTALS) do call('HSET', K.metrics, total, 0) end
    set_figure('throughput', 0)
    call('DEL', K.history, K.scores, K.counts, K.named_blocks, K.other_blocks, K.questions)
    call('HSET', K.state, 'rate_scored', 0)
  end
  add_totals(publication.totals)
  add_counts(publication.counts, now)
  push_newest(K.questions, publication.questions, MAX_QUESTIONS)
  for _, id in ipairs(publication.released) do call('XADD', K.released, 'MAXLEN', MAX_RELEASED, '*', 'id', id) end
  if publication.has_regraded then append(blob, 1) end
  call('HSET', K.state, 'published', publication.position, 'published_total', publication.total)
end

local function write_figures(figures)
  call('HSET', K.metrics, unpack(figures.defined))
  if #figures.undefined > 0 then call('HDEL', K.metrics, unpack(figures.undefined)) end
  if figures.spread then call('SET', K.scores, figures.spread) end
end

local function acknowledge(entries)
  call('XACK', K.input, GROUP, unpack(entries))
  account_for(#entries)
  if changes.finishes_span then
    add_run(unpack(changes.span))
  else
    for _, id in ipairs(entries) do add_run(id, id) end
  end
  join_runs()
end

if not is_in_history(changes.cursor) or skips_unpublished_entries() then return redis.error_reply(FORKED) end
if publication and publication.position <= published then drop_publication() end
if not holds_all(changes.entries) then return reply('its entries were taken over') end
if not is_as_assumed() then return reply('its records or the model have changed') end
if has_missed_a_hold() then return reply('another worker has begun to hold') end

local now = now_ms()
write_records(now)
write_labels(now)
if publication then write_publication(now) end
write_verdicts(now)
for _, refused in ipairs(changes.refused) do refuse(refused[1], refused[2]) end
add_totals(changes.totals)
if changes.figures and position >= published then write_figures(changes.figures) end
if #changes.entries > 0 then acknowledge(changes.entries) end
return reply()

#!lua flags=allow-oom
-- Write a worker's verdicts and their records, and acknowledge their input entries. Either all of this is
-- written or none.
--
-- Keys: those of the included files, and these:
--   records, verdicts: the hash of the messages' records, and the verdict stream
--   observations: what workers have seen of how familiar the traffic is, from which they decide on a hold
--   policy_state: a hash that counts those observations, and says which worker began the latest hold
-- Arguments: `changes`, a `store.commit.VerdictChanges`; `blob`, an encoded log entry, which is appended only
--   if `changes.publication` asks for that
-- Returns: `store.commit.Committed`.
-- Guarantee: a message gets only one verdict, because a worker can commit it only while the message's input
--   entry is still pending for that worker. Log entries are published in order, and each only once, by the
--   first worker to commit it.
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
-- include lib/committing.lua
-- include lib/publishing.lua

local MAX_OBSERVATIONS = 100
local changes, new = args.changes, args.changes.new

-- Return whether the commit's input entries are still pending for this worker.
--
-- As a shortcut, if every entry is a new, unlabelled message, only the first and the last are
-- checked. That is safe: if another worker had finished an entry in between, that message would
-- have a record. A separate check, `are_all_new`, refuses the commit if it finds such a record.
local function holds_its_entries()
  local entries = changes.entries
  if #entries == 0 or #entries ~= #new.ids then return holds_all(changes, entries) end
  return holds_all(changes, {entries[1]}) and holds_all(changes, {entries[#entries]})
end

local function are_all_new()
  for _, record in ipairs(#new.ids > 0 and call('HMGET', K.records, unpack(new.ids)) or {}) do
    if record then return false end
  end
  return true
end

-- Return whether another worker has begun a hold since this worker read its batch. The commit is then
-- refused, because its verdicts ignore the hold. Otherwise each worker would go on blocking unfamiliar ham
-- until it began a hold itself.
local function has_missed_a_hold()
  if not changes.observed or #changes.entries == 0 then return false end
  local begun_by = call('HGET', K.policy_state, 'hold_begun_by') or ''
  return begun_by ~= changes.observed.hold_begun_by and string.match(begun_by, '^(.*) ') ~= changes.consumer
end

local function write_observed(observed)
  if #observed.new == 0 then return end
  push_newest(K.observations, observed.new, MAX_OBSERVATIONS)
  local total = call('HINCRBY', K.policy_state, 'observed', #observed.new)
  if observed.begins_hold then call('HSET', K.policy_state, 'hold_begun_by', changes.consumer .. ' ' .. total) end
end

local function write_new_records(now)
  local fields, ids, records = {}, new.ids, new.records
  if #ids == 0 then return end
  for i = 1, #ids do fields[2 * i - 1], fields[2 * i] = ids[i], records[i] end
  call('HSET', K.records, unpack(fields))
  meter_add(K.records_meter, now, new.size)
end

local function write_verdicts(columns, now)
  local ids, verdicts, scores, models = columns.ids, columns.verdicts, columns.scores, columns.models
  local reasons, campaigns, stream = columns.reasons, columns.campaigns, K.verdicts
  if #ids == 0 then return end
  mend_lags(stream)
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
  if not (changes.publication and changes.publication.is_indexed) then index_add(ids, now) end
end

local published = number_in(K.state, 'published')
if not is_in_history(changes.cursor) or skips_unpublished_entries(changes, published) then
  return redis.error_reply(FORKED)
end
if changes.publication and changes.publication.position <= published then drop_publication(changes) end
if not holds_its_entries() then return reply(NOT_HELD) end
if not (are_all_new() and are_as_read(changes.records)) then return reply(NOT_AS_READ) end
if has_missed_a_hold() then return reply('another worker has begun to hold') end

local now = now_ms()
write_new_records(now)
write_records(changes, changes.verdicts.ids, now)
if changes.publication then write_publication(changes.publication, now) end
write_verdicts(changes.verdicts, now)
if changes.counts then add_counts(changes.counts, now) end
if changes.observed then write_observed(changes.observed) end
for _, refused in ipairs(changes.refused) do refuse(refused[1], refused[2]) end
add_totals(changes.totals)
if changes.figures and changes.cursor[1] >= published then write_figures(changes.figures) end
acknowledge(changes)
return reply(nil, changes.publication)

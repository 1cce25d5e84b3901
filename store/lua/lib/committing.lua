-- Helpers that commit_labels.lua and commit_verdicts.lua share. They check that the worker may commit, write
-- records, and acknowledge input entries. In all of them, `changes` is a `store.commit.Changes`.

local MAX_HELD = 10000
local NOT_HELD, NOT_AS_READ = 'its entries were taken over', 'its records or the model have changed'

-- Build a commit's reply, a `store.commit.Committed`. `conflict` says why nothing was written, or is nil.
local function reply(conflict, has_published)
  local state = call('HMGET', K.state, 'head', 'chain', 'total', 'published')
  return {conflict or false, has_published and 1 or 0, unpack(state)}
end

-- Return whether all of these input entries are still pending for the worker that is committing.
local function holds_all(changes, entries)
  if #entries == 0 then return true end
  local held, first, last = {}, unpack(#entries == 1 and {entries[1], entries[1]} or changes.span)
  for _, entry in ipairs(call('XPENDING', K.input, GROUP, first, last, MAX_HELD, changes.consumer)) do
    held[entry[1]] = true
  end
  for _, id in ipairs(entries) do
    if not held[id] then return false end
  end
  return true
end

-- Return whether the records in Redis are unchanged since the worker read them.
local function are_as_read(records)
  if #records.ids == 0 then return true end
  for i, record in ipairs(call('HMGET', K.records, unpack(records.ids))) do
    if record ~= records.assumed[i] then return false end
  end
  return true
end

-- Return whether a record's JSON has a field, without decoding the JSON. A message's text cannot match by
-- accident, since its quotes are escaped.
local function has_field(json, name)
  return string.find(json, '"' .. name .. '":', 1, true) ~= nil
end

-- Return how many bytes a commit adds to the total size of the records, which `retention_bytes`
-- limits. The total covers only the records in the expiry index (the list of records by age).
-- `entering` is the set of ids that this commit adds to the index, and their records count in full.
-- A record that is in the index already adds only the bytes by which it grows.
local function bytes_added(records, entering)
  local bytes = 0
  for i, id in ipairs(records.ids) do
    local old, new = records.assumed[i], records.new[i]
    if entering[id] then
      bytes = bytes + #(new or old or '')
    elseif old and new and #new > #old and (has_field(new, 'verdict') or has_field(new, 'is_report')) then
      bytes = bytes + #new - #old
    end
  end
  return bytes
end

-- Write the records in `changes.records` that the worker has changed. `scored` lists the ids of the messages
-- that get their verdicts in this commit.
local function write_records(changes, scored, now)
  local records, fields, taught, entering = changes.records, {}, {}, {}
  if #records.ids == 0 then return end
  for i, json in ipairs(records.new) do
    if json then
      local id, old = records.ids[i], records.assumed[i]
      fields[#fields + 1], fields[#fields + 2] = id, json
      if old and has_field(old, 'is_report') and not has_field(json, 'is_report') then
        -- This message has the same id as an earlier report, so its record replaces the report's.
        -- Cancel the report's item in the expiry index (the list of records by age). Otherwise the
        -- message's record would be deleted too early, when the report was due to expire.
        index_disown(id)
      end
      local row = records.taught[id]
      if row then taught[#taught + 1], taught[#taught + 2] = row[1], row[2] end
    end
  end
  if #fields > 0 then call('HSET', K.records, unpack(fields)) end
  remember(K.taught, K.older_taught, taught)

  for _, ids in ipairs({scored, changes.no_messages}) do
    for _, id in ipairs(ids) do entering[id] = true end
  end
  local bytes = bytes_added(records, entering)
  if bytes > 0 then meter_add(K.records_meter, now, bytes) end
  if #changes.no_messages > 0 then index_add(changes.no_messages, now) end
  if #changes.to_erase > 0 then call('SADD', K.to_erase, unpack(changes.to_erase)) end
end

local function add_totals(totals)
  for _, total in ipairs(TOTALS) do count(total, totals[total]) end
end

-- Acknowledge the commit's input entries, and record them as finished (see lib/ledger.lua).
local function acknowledge(changes)
  local entries = changes.entries
  if #entries == 0 then return end
  call('XACK', K.input, GROUP, unpack(entries))
  account_for(#entries)
  if changes.finishes_span then
    add_run(unpack(changes.span))
  else
    for _, id in ipairs(entries) do add_run(id, id) end
  end
  join_runs()
end

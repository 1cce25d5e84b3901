#!lua flags=allow-oom
-- Add messages that a worker has counted to their campaigns.
--
-- Keys: campaigns, rulings, owners, examples, active, doubtful, suspicious, records, unsure,
--   policy_state, metrics
-- Arguments: updates (`store.campaigns.Update`); most, campaigns to keep; most_owners;
--   minute_ms, recent_ms; lag_ms, is_lag_sure
-- Returns: `store.campaigns.Updated`.
-- Guarantee: an example is copied from its record here, so a forgotten text never becomes one.
-- include lib/basics.lua
-- include lib/campaigns.lua

local MAX_LISTED, MAX_EXAMPLE_BYTES, SCORES_AVERAGED, PAGE, FEWEST_UNLIKE = 20, 1000, 5, 4000, 10
-- Suspicious: young or sudden, busy, and a real text from many numbers. Chat repeats only short ones.
local YOUNG_MS, BUSY, MANY_SENDERS, SHORTEST_BYTES = 6 * args.recent_ms, 50, 10, 30
-- A campaign's place in K.doubtful is the logarithm of its traffic at stake, which fades in this time.
local FADE_MS, SIZE_SHARE = args.recent_ms / 2, 0.05

local now, better_owners, newly_suspicious = now_ms(), {}, {}

-- Campaigns age by the traffic's own clock, so that a replayed day looks as it did then.
local lag = tonumber(call('HGET', K.policy_state, 'lag_ms'))
if not lag or args.lag_ms < lag or args.is_lag_sure then lag = args.lag_ms end
call('HSET', K.policy_state, 'lag_ms', lag)

local function add_listed(counts, more)
  local listed = 0
  for _ in pairs(counts) do listed = listed + 1 end
  for name, count in pairs(more) do
    if not counts[name] and listed >= MAX_LISTED then name = '(other)' end
    if not counts[name] then listed = listed + 1 end
    counts[name] = (counts[name] or 0) + count
  end
end

local function add_distinct(campaign, parties, names)
  local key, has_grown = distinct_key(campaign.id, parties), false
  for first = 1, #names, PAGE do
    has_grown = call('PFADD', key, unpack(names, first, math.min(first + PAGE - 1, #names))) == 1 or has_grown
  end
  if has_grown then campaign[parties] = call('PFCOUNT', key) end
end

local function add_counts(campaign, update)
  local last = math.max(campaign.last_seen, update.last_seen)
  for field, span_ms in pairs({rate = args.minute_ms, recent = args.recent_ms}) do
    campaign[field] = campaign[field] * math.exp((campaign.last_seen - last) / span_ms)
      + update[field] * math.exp((update.last_seen - last) / span_ms)
  end
  local weight = update.size / (update.size + math.min(campaign.size, SCORES_AVERAGED))
  for _, field in ipairs({'score', 'blocked'}) do
    campaign[field] = campaign[field] + weight * (update[field] - campaign[field])
  end
  campaign.first_seen, campaign.last_seen = math.min(campaign.first_seen, update.first_seen), last
  for _, field in ipairs({'size', 'from_numbers', 'established'}) do
    campaign[field] = campaign[field] + update[field]
  end
  campaign.size = campaign.size + #update.firsts
  for _, field in ipairs({'hosts', 'customers', 'verdicts'}) do add_listed(campaign[field], update[field]) end
  for _, parties in ipairs({'senders', 'recipients'}) do add_distinct(campaign, parties, update[parties]) end
end

local function cut(text)
  if #text <= MAX_EXAMPLE_BYTES then return text end
  return (string.gsub(string.sub(text, 1, MAX_EXAMPLE_BYTES), '[\192-\255][\128-\191]*$', ''))
end

-- The example stays for as long as its record does, since a ruling teaches that record's text.
-- It makes way once most members have other link hosts: it may be the real text that a scam copies.
local function keep_example(campaign, update)
  local has_record = campaign.example_id and call('HEXISTS', K.records, campaign.example_id) == 1
  for _, sample in ipairs(update.samples) do
    local id, contacts = unpack(sample)
    if has_record and not campaign.ruling and contacts[1] ~= campaign.contacts[1] then
      campaign.unlike = campaign.unlike + update.size / #update.samples
      has_record = campaign.unlike < FEWEST_UNLIKE or 2 * campaign.unlike <= campaign.size
    end
    local record = has_record and {} or cjson.decode(call('HGET', K.records, id) or '{}')
    if record.text then
      drop_example(campaign)
      call('HSET', K.examples, id, campaign.id)
      campaign.example, campaign.example_id, campaign.contacts = cut(record.text), id, contacts
      campaign.example_sender, campaign.example_recipient = record.sender, record.recipient
      campaign.compared, campaign.same, campaign.unlike, has_record = 0, {0, 0, 0, 0}, 0, true
    elseif has_record then
      campaign.compared = campaign.compared + 1
      for i, contact in ipairs(contacts) do
        if contact == campaign.contacts[i] then campaign.same[i] = campaign.same[i] + 1 end
      end
    end
  end
end

-- An owner is {first, last, messages}. Each worker sees some of its messages, and adopts the most.
local function keep_owners(id, owners)
  local room, knows_more = args.most_owners, false
  for _ in pairs(owners) do room = room - 1 end
  for key, known in pairs(cjson.decode(call('HGET', K.owners, id) or '{}')) do
    local own = owners[key]
    if own and (known[1] < own[1] and known[3] > 2 or known[3] > own[3] + 1) and known[3] >= own[3] then
      owners[key], knows_more = {math.min(own[1], known[1]), math.max(own[2], known[2]), known[3]}, true
    end
  end
  local json = cjson.encode(owners)
  call('HSET', K.owners, id, json)
  if knows_more then better_owners[#better_owners + 1] = {id, json} end
end

local function list_for_review(campaign)
  local was_suspicious = campaign.suspicious
  campaign.suspicious = campaign.recent >= BUSY and campaign.senders >= MANY_SENDERS
    and 2 * campaign.from_numbers >= campaign.size and #(campaign.example or '') >= SHORTEST_BYTES
    and campaign.last_seen > now - lag - args.recent_ms
    and (was_suspicious or campaign.last_seen - campaign.first_seen < YOUNG_MS
      or 2 * campaign.recent > campaign.size)
  if campaign.suspicious then
    call('ZADD', K.suspicious, campaign.last_seen, campaign.id)
    if not was_suspicious then newly_suspicious[#newly_suspicious + 1] = campaign.id end
  elseif was_suspicious then
    call('ZREM', K.suspicious, campaign.id)
  end
  call('ZADD', K.active, now, campaign.id)
  call('ZADD', K.doubtful, campaign.place, campaign.id)
end

for _, update in ipairs(args.updates) do
  local campaign = read_campaign(update.id) or {
    id = update.id, size = 0, rate = 0, recent = 0, score = 0, blocked = 0, from_numbers = 0, established = 0,
    first_seen = update.first_seen, last_seen = update.last_seen, senders = 0, recipients = 0,
    hosts = {}, customers = {}, verdicts = {}, signature = update.signature,
    ruling = cjson.decode(call('HGET', K.rulings, update.id) or '{}').label,
  }
  add_counts(campaign, update)
  keep_example(campaign, update)
  if next(update.owners) then keep_owners(update.id, update.owners) end
  -- A young campaign has not yet had a whole hour to show its rate.
  local hours = 0.1 + (campaign.last_seen - campaign.first_seen) / args.recent_ms
  campaign.at_stake = campaign.recent / (1 - math.exp(-hours)) + SIZE_SHARE * campaign.size
  campaign.place = math.log(campaign.at_stake) + campaign.last_seen / FADE_MS
  if not campaign.ruling then list_for_review(campaign) end
  write_campaign(campaign)
  for _, id in ipairs(update.firsts) do call('LREM', K.unsure, 1, id) end
end
call('ZREMRANGEBYSCORE', K.suspicious, '-inf', now - lag - args.recent_ms)
call('HSET', K.metrics, 'suspicious_campaigns', call('ZCARD', K.suspicious))

local excess = call('ZCARD', K.active) - args.most
if excess > 0 then drop_campaigns(call('ZRANGE', K.doubtful, 0, excess - 1)) end
return {better_owners, newly_suspicious}

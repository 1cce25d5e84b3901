#!lua flags=allow-oom
-- Add a worker's new message counts to the stored campaigns, and evict the least busy campaigns if there are
-- too many.
--
-- Keys: campaigns (each campaign's JSON), examples (the campaign of each example message), active, busiest
--   and suspicious (sorted sets of campaign ids), records, unsure (messages in no campaign that review may
--   ask about), policy_state, metrics
-- Arguments:
--   `updates`: the new counts, as a list of `store.variants.campaigns.Update`
--   `most`: how many campaigns to keep
--   `minute_ms`, `recent_ms`: the time spans (a minute and an hour) over which a campaign's `rate` and
--     `recent` count its messages
--   `lag_ms`: how far the messages' `sent_at` times are behind the server's clock
--   `is_lag_sure`: whether the worker has seen enough messages for `lag_ms` to be reliable
-- Returns: the ids of the campaigns that have just become suspicious.
-- Guarantee: a forgotten text never becomes a campaign's example. This script copies the example from the
--   message's stored record, and forgetting a message erases the text from that record.
-- include lib/basics.lua
-- include lib/campaigns.lua

local MAX_LISTED, MAX_EXAMPLE_BYTES, SCORES_AVERAGED, PAGE = 20, 1000, 5, 4000
-- These limits define a flood. A flood is a campaign that has at least MANY_SENDERS senders, and at least
-- BUSY messages in the last hour. The campaign must also be younger than YOUNG_MS, or have had most of its
-- messages in that hour. Its text must have at least SHORTEST_BYTES bytes, because many people send the same
-- short text in ordinary chat. `is_flood` has the remaining conditions.
local YOUNG_MS, BUSY, MANY_SENDERS, SHORTEST_BYTES = 6 * args.recent_ms, 50, 10, 30
-- These constants set the order in which campaigns are evicted: the least busy first. K.busiest
-- ranks each campaign by the logarithm of its traffic. After the campaign's last message, that
-- traffic figure decays exponentially, with the time constant FADE_MS. A campaign with an
-- established variant is ranked as if its last message had come KEPT_MS (a week) later, so that it
-- is evicted last.
local FADE_MS, SIZE_SHARE, KEPT_MS = args.recent_ms / 2, 0.05, 7 * 24 * 3600000

local now, newly_suspicious = now_ms(), {}

-- Store the lag: how far the messages' `sent_at` times are behind the server's clock, in ms. The lag is
-- subtracted from the clock when a campaign's age is measured. So old traffic that is replayed does not look
-- old, and gives the same results as it did live.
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
  campaign.score = campaign.score + weight * (update.score - campaign.score)
  campaign.first_seen, campaign.last_seen = math.min(campaign.first_seen, update.first_seen), last
  for _, field in ipairs({'size', 'from_numbers'}) do
    campaign[field] = campaign[field] + update[field]
  end
  campaign.size = campaign.size + #update.firsts
  if update.shadowed > 0 then campaign.shadowed = (campaign.shadowed or 0) + update.shadowed end
  for _, id in ipairs(update.firsts) do
    campaign.first_ids = campaign.first_ids or {}
    if #campaign.first_ids < MAX_LISTED then table.insert(campaign.first_ids, id) end
  end
  for _, field in ipairs({'hosts', 'customers', 'verdicts'}) do add_listed(campaign[field], update[field]) end
  for _, parties in ipairs({'senders', 'recipients'}) do add_distinct(campaign, parties, update[parties]) end
end

local function cut(text)
  if #text <= MAX_EXAMPLE_BYTES then return text end
  return (string.gsub(string.sub(text, 1, MAX_EXAMPLE_BYTES), '[\192-\255][\128-\191]*$', ''))
end

-- Give a campaign an example message, unless its current example still has a record. The example needs a
-- record because a ruling on the campaign teaches the model the text in that record.
local function keep_example(campaign, update)
  if campaign.example_id and call('HEXISTS', K.records, campaign.example_id) == 1 then return end
  for _, id in ipairs(update.samples) do
    local record = cjson.decode(call('HGET', K.records, id) or '{}')
    if record.text then
      drop_example(campaign)
      call('HSET', K.examples, id, campaign.id)
      campaign.example, campaign.example_id = cut(record.text), id
      campaign.example_sender, campaign.example_recipient = record.sender, record.recipient
      return
    end
  end
end

local function is_flood(campaign)
  return not campaign.has_rulings and campaign.recent >= BUSY and campaign.senders >= MANY_SENDERS
    and 2 * campaign.from_numbers >= campaign.size and #(campaign.example or '') >= SHORTEST_BYTES
    and (campaign.suspicious or campaign.last_seen - campaign.first_seen < YOUNG_MS
      or 2 * campaign.recent > campaign.size)
end

-- Update whether a campaign is suspicious. Two kinds of message make it suspicious for the next hour: a
-- message that comes while the campaign is a flood, and a message of a variant that needs urgent review.
-- `urgent_at` is the time of the latest message of the second kind, or 0.
local function note_suspicion(campaign, urgent_at)
  local was_suspicious, at = campaign.suspicious, is_flood(campaign) and campaign.last_seen or urgent_at
  if at > 0 then call('ZADD', K.suspicious, 'GT', at, campaign.id) end
  campaign.suspicious = (tonumber(call('ZSCORE', K.suspicious, campaign.id)) or 0) > now - lag - args.recent_ms
  if campaign.suspicious and not was_suspicious then newly_suspicious[#newly_suspicious + 1] = campaign.id end
end

for _, update in ipairs(args.updates) do
  local campaign = read_campaign(update.id) or {
    id = update.id, size = 0, rate = 0, recent = 0, score = 0, from_numbers = 0,
    first_seen = update.first_seen, last_seen = update.last_seen, senders = 0, recipients = 0,
    hosts = {}, customers = {}, verdicts = {}, signature = update.signature,
  }
  add_counts(campaign, update)
  keep_example(campaign, update)
  campaign.place = math.log(campaign.recent + SIZE_SHARE * campaign.size)
    + (campaign.last_seen + (update.is_kept and KEPT_MS or 0)) / FADE_MS
  note_suspicion(campaign, update.urgent_at)
  if not campaign.has_rulings then list_campaign(campaign, now) end
  write_campaign(campaign)
  for _, id in ipairs(update.firsts) do call('LREM', K.unsure, 1, id) end
end
call('ZREMRANGEBYSCORE', K.suspicious, '-inf', now - lag - args.recent_ms)
call('HSET', K.metrics, 'suspicious_campaigns', call('ZCARD', K.suspicious))

local excess = call('ZCARD', K.active) - args.most
if excess > 0 then drop_campaigns(call('ZRANGE', K.busiest, 0, excess - 1)) end
return newly_suspicious

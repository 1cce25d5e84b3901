-- These functions read, write and delete campaigns. Each campaign is stored as JSON in the hash K.campaigns:
-- see store/variants/campaigns.py. A campaign's distinct senders and recipients are counted in two
-- HyperLogLogs. The HyperLogLogs' keys are not passed in KEYS, which works on a cluster because they have the
-- same hash tag as the other keys.

local function read_campaign(id)
  local stored = call('HGET', K.campaigns, id)
  return stored and cjson.decode(stored)
end

local function write_campaign(campaign)
  call('HSET', K.campaigns, campaign.id, cjson.encode(campaign))
end

local function distinct_key(id, parties)
  return K.campaigns .. ':' .. id .. ':' .. parties
end

local function drop_example(campaign)
  if campaign.example_id then call('HDEL', K.examples, campaign.example_id) end
  campaign.example, campaign.example_id, campaign.example_sender, campaign.example_recipient = nil, nil, nil, nil
end

local function list_campaign(campaign, now)
  call('ZADD', K.active, now, campaign.id)
  call('ZADD', K.busiest, campaign.place, campaign.id)
end

local function unlist(id)
  for _, list in ipairs({K.active, K.busiest, K.suspicious}) do call('ZREM', list, id) end
end

local function drop_campaigns(ids)
  for _, id in ipairs(ids) do
    drop_example(read_campaign(id) or {})
    unlist(id)
    call('HDEL', K.campaigns, id)
    call('UNLINK', distinct_key(id, 'senders'), distinct_key(id, 'recipients'))
  end
end

local function expire_campaigns(now)
  local idle_since = now - 1000 * limit('retention_s')
  drop_campaigns(call('ZRANGEBYSCORE', K.active, '-inf', idle_since, 'LIMIT', 0, 200))
end

local function forget_examples(message_ids)
  for _, id in ipairs(call('HMGET', K.examples, unpack(message_ids))) do
    local campaign = id and read_campaign(id)
    if campaign then
      drop_example(campaign)
      campaign.hosts = {}
      write_campaign(campaign)
    end
  end
end

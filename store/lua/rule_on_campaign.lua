#!lua flags=allow-oom
-- Give a campaign a ruling, or take it away.
--
-- Keys: rulings, input, metrics, and those of its includes
-- Arguments: campaign; label; ruling, its JSON or ''; by; labels, late ones as flat lists of fields
-- Returns: 1, or 0 if it had that ruling already.
-- Guarantee: the ruling, its line in the history and the labels that teach it are written together.
-- include lib/basics.lua
-- include lib/policy.lua
-- include lib/campaigns.lua

local id, is_undone = args.campaign, args.ruling == ''
if (call('HGET', K.rulings, id) or '') == args.ruling then return 0 end

local campaign = read_campaign(id)
if is_undone then call('HDEL', K.rulings, id) else call('HSET', K.rulings, id, args.ruling) end
if campaign then
  campaign.ruling, campaign.suspicious = not is_undone and args.label or nil, false
  write_campaign(campaign)
  unlist(id)
  if is_undone then
    call('ZADD', K.active, now_ms(), id)
    call('ZADD', K.doubtful, campaign.place, id)
  end
  call('HSET', K.metrics, 'suspicious_campaigns', call('ZCARD', K.suspicious))
end
for _, fields in ipairs(args.labels) do call('XADD', K.input, '*', unpack(fields)) end
local line = is_undone and 'undid the ruling on campaign ' .. id or 'ruled campaign ' .. id .. ' ' .. args.label
note_change(args.by, {line}, 'rulings', {id})
return 1

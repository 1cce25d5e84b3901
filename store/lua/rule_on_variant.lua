#!lua flags=allow-oom
-- Give a variant a ruling, or undo it.
--
-- Keys: input, metrics, and those of its includes
-- Arguments: variant, with its new ruling; old_order, that of the ruling which it replaces, or '';
--   named, the id of the message that the ruling names; reaches, variants' ids; labels; campaign_ruling; has_rulings; by; history
-- Returns: 1, or 0 if the variant has another ruling than the caller read.
-- Guarantee: the ruling, its line in the history and the labels that teach it are written together.
--   Sent again after a lost reply, it writes nothing.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/policy.lua
-- include lib/campaigns.lua
-- include lib/variants.lua

local now, ruling, stored = now_ms(), args.variant.ruling, read_variant(args.variant.id)
local order = stored and stored.ruling and stored.ruling.order or ''
if order == ruling.order and stored.ruling.label == ruling.label then return 1 end
if order ~= args.old_order then return 0 end

local variant, campaign = stored or args.variant, read_campaign(string.match(args.variant.id, '[^-]+'))
variant.ruling, variant.signature = ruling, variant.signature or args.variant.signature or campaign and campaign.signature or nil
keep_variant_example(variant, args.named) -- The write that gave it one may have been lost.
write_variant(variant, now)
if ruling.label then
  call('ZREM', K.established_variants, variant.id)
  call('ZREM', K.other_variants, variant.id)
else
  rank_for_eviction(variant, true) -- It may be established. Its next message settles that.
end
for _, id in ipairs(args.reaches) do
  if ruling.label then stop_asking_about(id) else ask_about(read_variant(id) or {}) end
end

if campaign then
  campaign.ruling, campaign.has_rulings, campaign.suspicious = args.campaign_ruling, args.has_rulings, false
  write_campaign(campaign)
  unlist(campaign.id)
  if not args.has_rulings then list_campaign(campaign, now) end
  call('HSET', K.metrics, 'suspicious_campaigns', call('ZCARD', K.suspicious))
end
for _, label in ipairs(args.labels) do
  call('XADD', K.input, '*', 'id', label[1], 'label', label[2], 'ordered_as', ruling.order)
end
add_history(args.by, args.history)
return 1

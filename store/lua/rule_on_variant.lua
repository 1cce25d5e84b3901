#!lua flags=allow-oom
-- Give a variant a ruling, or undo its ruling.
--
-- Keys: input, metrics, and the keys of the included files
-- Arguments:
--   `variant`: the variant, with the new ruling set
--   `old_order`: the `order` (a stream id) of the ruling that the caller read, or '' if there was none
--   `named`: the id of the message that the ruling names
--   `reaches`: the ids of the variants that the ruling decides. Review stops asking about them, or asks again
--     after an undo.
--   `labels`: the pairs {message id, label} to add to the input, so that the model learns the ruling
--   `campaign_ruling`, `has_rulings`: the new values of the campaign's `ruling` and `has_rulings`
--   `by`, `history`: who made the ruling, and the lines to add to the policy's history
-- Returns: 1, or 0 if the variant's ruling has changed since the caller read it.
-- Guarantee: the ruling, its line in the history and its labels are written together. If the call is repeated
--   after a lost reply, it writes nothing.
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
-- If the variant has no example message, use the message that the ruling names. The write that gave the
-- variant its example may have been lost.
keep_variant_example(variant, args.named)
write_variant(variant, now)
if ruling.label then
  call('ZREM', K.established_variants, variant.id)
  call('ZREM', K.other_variants, variant.id)
else
  -- After an undo the variant can be evicted again. It is ranked with the established variants, which are
  -- kept longer, until its next message shows whether it really is established.
  rank_for_eviction(variant, true)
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

#!lua flags=allow-oom
-- Give a variant a ruling (one label for all of its messages), or undo its ruling.
--
-- Keys: input (the input stream), metrics, and the keys of the included files
-- Arguments:
--   `variant`: the variant, with the new ruling set. For an undo, that ruling has no label.
--   `old_order`: the stream id (`order`) of the variant's ruling when the caller read it, or '' if it had
--     none
--   `named`: the id of the message that was chosen to represent the variant in this ruling, or nil
--   `settles`: the ids of the variants whose verdicts the ruling decides. Review stops asking about them.
--   `reopens`: the ids of the variants that a ruling no longer decides, as after an undo or a change from
--     `spam` to `ham`. Review asks about them again.
--   `labels`: the late labels that teach the ruling to the model, as pairs {message id, label}. They are
--     added to the input stream.
--   `campaign_ruling`, `has_rulings`: the new values of `ruling` and `has_rulings` in the variant's campaign
--   `by`, `history`: who made the ruling, and the lines to add to the history of policy changes
-- Returns: 1, or 0 if the variant's ruling has changed since the caller read it.
-- Guarantee: the ruling, its labels and its line in the history of policy changes are written together. If
--   the call is repeated after a lost reply, the repeat writes nothing.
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
-- If the variant has no example message, use `args.named`, the message that was chosen to represent
-- the variant in this ruling. A variant can lack an example because the write that stored one was
-- lost.
keep_variant_example(variant, args.named)
write_variant(variant, now)
if ruling.label then
  call('ZREM', K.established_variants, variant.id)
  call('ZREM', K.other_variants, variant.id)
else
  -- A variant with a ruling is never evicted, so an undo must put the variant back in the order of eviction.
  -- It goes among the established variants, which are kept longer, until its next message shows whether it
  -- really is established.
  rank_for_eviction(variant, true)
end
for _, id in ipairs(args.settles) do stop_asking_about(id) end
for _, id in ipairs(args.reopens) do ask_about(read_variant(id) or {}) end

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

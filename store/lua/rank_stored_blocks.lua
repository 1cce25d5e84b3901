#!lua flags=allow-oom
-- Upgrade the verdict counts of release 0.2.0: build the ranking of customers by blocked messages, which that
-- release did not keep. lib/counts.lua uses the ranking to choose which customers to list by name.
--
-- Keys: counts, named_blocks
-- Arguments: none
-- Guarantee: an existing ranking is not changed, so any number of workers may call this.
-- include lib/basics.lua
-- include lib/counts.lua

if call('EXISTS', K.named_blocks) == 1 then return end
for field, amount in pairs(to_table(call('HGETALL', K.counts))) do
  local customer = string.match(field, '^.-|.-|(.*)')
  if is_block(field) and customer ~= '' and customer ~= OTHER then call('ZADD', K.named_blocks, amount, field) end
end

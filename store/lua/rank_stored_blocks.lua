#!lua flags=allow-oom
-- Rank the customers in totals of 0.2.0, which kept no ranking of their blocks.
--
-- Keys: counts, named_blocks
-- Arguments: none
-- Guarantee: a ranking that exists is left as it is, so any number of workers may call this.
-- include lib/basics.lua
-- include lib/counts.lua

if call('EXISTS', K.named_blocks) == 1 then return end
for field, amount in pairs(to_table(call('HGETALL', K.counts))) do
  local customer = string.match(field, '^.-|.-|(.*)')
  if is_block(field) and customer ~= '' and customer ~= OTHER then call('ZADD', K.named_blocks, amount, field) end
end

#!lua flags=allow-oom
-- Rank customers by how many of their messages were blocked, from the verdict counts that release 0.2.0
-- stored. That release kept no such ranking. lib/counts.lua needs it to choose which customers are counted
-- under their own names, rather than under "(other)".
--
-- Keys: counts, the hash of total verdict counts; named_blocks, the sorted set to build
-- Arguments: none
-- Guarantee: an existing ranking is not changed, so any number of workers may call this.
-- include lib/basics.lua
-- include lib/counts.lua

if call('EXISTS', K.named_blocks) == 1 then return end
for field, amount in pairs(to_table(call('HGETALL', K.counts))) do
  local customer = string.match(field, '^.-|.-|(.*)')
  if is_block(field) and customer ~= '' and customer ~= OTHER then call('ZADD', K.named_blocks, amount, field) end
end

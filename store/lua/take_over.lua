#!lua flags=allow-oom
-- Take over entries that other workers have held for too long, and drop workers that are gone.
--
-- Keys: input, workers, dead, metrics
-- Arguments: consumer, idle_ms, count, lost_reason, max_dead_letters
-- Returns: {entries taken, entries lost}
-- Guarantee: a pending entry that someone deleted leaves a dead letter and is counted.
-- include lib/basics.lua

local cursor, taken, lost = '0-0', 0, 0
repeat
  local reply = call('XAUTOCLAIM', K.input, GROUP, args.consumer, args.idle_ms, cursor,
    'COUNT', args.count - taken, 'JUSTID')
  cursor, taken, lost = reply[1], taken + #reply[2], lost + #reply[3]
  for _, id in ipairs(reply[3]) do dead_letter({'entry', id}, args.lost_reason) end
until cursor == '0-0' or taken >= args.count
count('lost', lost)

for _, fields in ipairs(call('XINFO', 'CONSUMERS', K.input, GROUP)) do
  local consumer = to_table(fields)
  -- Deleting a consumer would drop its pending entries too.
  if consumer.pending == 0 and not call('ZSCORE', K.workers, consumer.name) then
    call('XGROUP', 'DELCONSUMER', K.input, GROUP, consumer.name)
  end
end
return {taken, lost}

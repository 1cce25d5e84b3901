#!lua flags=no-writes
-- Read the log after a cursor.
--
-- Keys: log, state
-- Arguments: cursor
-- Returns: {head, published, {{position, chain, total, version, content}, ...}}
-- Guarantee: the entries continue the caller's history without a gap, and their size is bounded.
-- include lib/basics.lua
-- include lib/log.lua

local MAX_ENTRIES, MAX_BYTES = 256, 256 * 1024

if not is_in_history(args.cursor) then return redis.error_reply(FORKED) end

local head, entries, bytes = number_in(K.state, 'head'), {}, 0
for position = args.cursor[1] + 1, math.min(head, args.cursor[1] + MAX_ENTRIES) do
  local entry = log_entry(position)
  if not entry or bytes > MAX_BYTES then break end
  local version = entry.version or '1' -- The first release wrote none.
  entries[#entries + 1] = {position, entry.chain, tonumber(entry.total), version, entry.content}
  bytes = bytes + #entry.content
end
return {head, number_in(K.state, 'published'), entries}

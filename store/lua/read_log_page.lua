#!lua flags=no-writes
-- Read the next page of log entries.
--
-- Keys: log, the log's stream; state, the hash with its last position and its last published position
-- Arguments: `cursor`, a `store.learning.log.Cursor` that says how far the caller has applied the log
-- Returns: {the log's last position, its last published position, the entries}. Each entry is {position,
--   chain, total, version, content}, as in `store.learning.log`.
-- Guarantee: the entries follow on from those that the caller has applied, with no gap. A page is limited in
--   both entries and bytes.
-- include lib/basics.lua
-- include lib/log.lua

local MAX_ENTRIES, MAX_BYTES = 256, 256 * 1024

if not is_in_history(args.cursor) then return redis.error_reply(FORKED) end

local head, entries, bytes = number_in(K.state, 'head'), {}, 0
for position = args.cursor[1] + 1, math.min(head, args.cursor[1] + MAX_ENTRIES) do
  local entry = log_entry(position)
  if not entry or bytes > MAX_BYTES then break end
  local version = entry.version or '1' -- Log entries from release 0.1.0 have no `version` field.
  entries[#entries + 1] = {position, entry.chain, tonumber(entry.total), version, entry.content}
  bytes = bytes + #entry.content
end
return {head, number_in(K.state, 'published'), entries}

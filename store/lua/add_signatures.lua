#!lua flags=allow-oom
-- Append campaign signatures to the list that all workers share. If the caller has not read the whole list,
-- append nothing, and return a page of the entries that the caller is missing.
--
-- Keys: signatures, the shared list, which is a stream; policy_state, a hash that counts the entries ever
--   appended to that list
-- Arguments:
--   `after`: how many of the list's entries the caller has read
--   `proposed`: the pairs {campaign id, signature} to append
--   `most`: about how many entries the list keeps
-- Returns: `store.variants.campaigns.Signatures`.
-- Guarantee: only a worker that has read the whole list can append to it, so two workers never give the same
--   new campaign different ids.
-- include lib/basics.lua

local PAGE = 1000
local written = number_in(K.policy_state, 'signatures')

if args.after ~= written then
  local entries = {}
  for i, entry in ipairs(call('XRANGE', K.signatures, args.after + 1, '+', 'COUNT', PAGE)) do
    entries[i] = {tonumber(string.match(entry[1], '%d+')), entry[2][1], entry[2][2]}
  end
  return {0, written, entries}
end
if #args.proposed > 0 then
  if written == 0 then call('DEL', K.signatures) end
  for i, pair in ipairs(args.proposed) do
    call('XADD', K.signatures, 'MAXLEN', '~', args.most, (written + i) .. '-0', pair[1], pair[2])
  end
  written = call('HINCRBY', K.policy_state, 'signatures', #args.proposed)
end
return {1, written, {}}

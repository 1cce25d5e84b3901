#!lua flags=no-writes
-- Look up what was taught of messages that have no record.
--
-- Keys: taught, older_taught, forgotten
-- Arguments: keys, of the messages
-- Returns: {key, its `Taught`, 1 if it has been forgotten} for each that is known.
-- include lib/basics.lua
-- include lib/generations.lua

local PAGE, found = 4000, {}
for first = 1, #args.keys, PAGE do
  local keys = {unpack(args.keys, first, math.min(first + PAGE - 1, #args.keys))}
  for i, taught in ipairs(recall(K.taught, K.older_taught, keys)) do
    local is_forgotten = taught and call('ZSCORE', K.forgotten, keys[i])
    if taught then found[#found + 1] = {keys[i], taught, is_forgotten and 1 or 0} end
  end
end
return found

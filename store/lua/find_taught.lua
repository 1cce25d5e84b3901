#!lua flags=no-writes
-- Look up what is known of files' rows that have no record.
--
-- Keys: taught, older_taught, forgotten
-- Arguments: keys, of the messages; texts, the key of each one's text if it has no id of its own
-- Returns: {key, its `Taught` or false, 1 if it has been forgotten} for each that is known.
-- include lib/basics.lua
-- include lib/generations.lua

local PAGE, found, has_forgotten = 4000, {}, call('EXISTS', K.forgotten) == 1

local function is_forgotten(key)
  return has_forgotten and call('ZSCORE', K.forgotten, key) and 1 or 0
end

for first = 1, #args.keys, PAGE do
  local keys = {unpack(args.keys, first, math.min(first + PAGE - 1, #args.keys))}
  for i, taught in ipairs(recall(K.taught, K.older_taught, keys)) do
    local text = args.texts[first + i - 1]
    -- An id of the user's own may name another message by now. A running hash cannot.
    if taught or (text ~= '' and is_forgotten(keys[i]) + is_forgotten(text) > 0) then
      found[#found + 1] = {keys[i], taught, is_forgotten(keys[i])}
    end
  end
end
return found

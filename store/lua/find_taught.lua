#!lua flags=no-writes
-- Look up whether some rows of a file were taught or forgotten earlier, so that they are not taught again.
-- This is for rows that have no record, as when the record has expired.
--
-- Keys:
--   taught, older_taught: a map (see lib/generations.lua) from a row's `message_key` to its `Taught`, a
--     summary of what the model learned from the row
--   forgotten: a sorted set of the hashes of forgotten message ids and texts
-- Arguments:
--   `keys`: each row's `message_key`, which is the hash of its id
--   `texts`: each row's `text_key`, which is the hash of its text, or '' if the row came with its own id
-- Returns: for each row that is known, {its key, its `Taught` as JSON or false, 1 if the key was forgotten}.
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
    -- Return a row if Redis remembers what it taught. Also return a row whose id or text was
    -- forgotten, provided that its id was generated from the file's content. An id that the user
    -- chose is not checked, because it may since have been reused for a different message.
    if taught or (text ~= '' and is_forgotten(keys[i]) + is_forgotten(text) > 0) then
      found[#found + 1] = {keys[i], taught, is_forgotten(keys[i])}
    end
  end
end
return found

#!lua flags=no-writes
-- Look up what is remembered of some file rows that have no record, so that they are not taught twice.
--
-- Keys: taught, older_taught, forgotten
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
    -- A row with no `Taught` counts as forgotten only if its id was generated from the file's content. An id
    -- that the user chose may have been reused for a different message since it was forgotten.
    if taught or (text ~= '' and is_forgotten(keys[i]) + is_forgotten(text) > 0) then
      found[#found + 1] = {keys[i], taught, is_forgotten(keys[i])}
    end
  end
end
return found

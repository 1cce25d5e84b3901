#!lua flags=allow-oom
-- Delete copies of forgotten messages from the input stream and the dead letters. One call searches about 256
-- KiB of entries, and the next call continues from there.
--
-- Keys:
--   erasing: the ids of the forgotten messages that are being searched for. One search takes many calls.
--   to_erase: the ids that were forgotten since that search began, which wait for the next search
--   erasing_at: the stream id that the current search has reached in each stream
--   input, dead: the two streams to search
--   ledger, finished: which input entries the workers have finished (see lib/ledger.lua)
-- Arguments: `spared_reason`. A dead letter with this reason is kept, because it holds a different message
--   that only reused the forgotten message's id.
-- Returns: 1 if there is more to search, otherwise 0.
-- Guarantee: an input entry is deleted only after a worker has finished it. A copy that still waits for a
--   worker is skipped. The worker that finishes it later starts another search.
-- include lib/basics.lua
-- include lib/streams.lua
-- include lib/ledger.lua

local PAGE, MAX_BYTES = 50, 256 * 1024

if call('EXISTS', K.erasing) == 0 then
  if call('EXISTS', K.to_erase) == 0 then return 0 end
  call('RENAME', K.to_erase, K.erasing)
  call('DEL', K.erasing_at)
end

local function is_a_copy(stream, entry_id, fields)
  local id = (fields.id or '') ~= '' and fields.id or stream == 'dead' and fields.entry or entry_id
  local is_private = (fields.text or '') ~= '' or (fields.reporter or '') ~= ''
  if not is_private or call('SISMEMBER', K.erasing, id) == 0 then return false end
  if stream == 'dead' then return fields.reason ~= args.spared_reason end
  return is_finished(entry_id)
end

local function last_finished()
  local run = call('ZRANGE', K.finished, -1, -1)[1]
  return run and select(2, ends_of(run)) or finished_to()
end

local bytes = 0
for _, stream in ipairs({'input', 'dead'}) do
  local key = stream == 'input' and K.input or K.dead
  local after, last = call('HGET', K.erasing_at, stream) or '0-0', stream == 'input' and last_finished() or '+'
  while after ~= 'done' do
    if bytes > MAX_BYTES then return 1 end
    local page = call('XRANGE', key, '(' .. after, last, 'COUNT', PAGE)
    for _, entry in ipairs(page) do
      local fields = to_table(entry[2])
      if is_a_copy(stream, entry[1], fields) then call('XDEL', key, entry[1]) end
      bytes = bytes + 100 + #(fields.text or '')
    end
    after = #page == PAGE and page[PAGE][1] or 'done'
    call('HSET', K.erasing_at, stream, after)
  end
end
call('DEL', K.erasing, K.erasing_at)
return call('EXISTS', K.to_erase)

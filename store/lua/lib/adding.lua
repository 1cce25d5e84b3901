-- Add to the input stream as many of `args.entries` as the backlog limits in `args.limits` allow. Return a
-- `store.messages.queue.Added`.
local function add_entries()
  local groups = readers(K.input)
  local workers = workers_group(groups)
  local input = slowest(groups) or workers
  local waiting = math.max(input.behind, workers.behind) + unpublished_lessons()
  local output = slowest(readers(K.verdicts))
  local unread = output and output.behind or 0

  -- If this is the namespace's first write, the namespace has no data from release 0.1.0. Set the
  -- flag `remembers_rows`, so that workers skip the upgrade that looks for file rows taught by that
  -- release.
  if call('EXISTS', K.input, K.state) == 0 then call('HSET', K.state, 'remembers_rows', 1) end

  local ids, bytes = {}, 0
  local room = args.limits.max_backlog_bytes - (input.oldest and meter_bytes(K.input_meter) or 0)
  for i = 1, math.min(#args.entries, args.limits.max_backlog - waiting - unread) do
    if bytes >= room then break end
    ids[i] = call('XADD', K.input, '*', unpack(args.entries[i]))
    bytes = bytes + size_of(args.entries[i])
  end
  if #ids > 0 then meter_add(K.input_meter, (id_parts(ids[#ids])), bytes) end
  if bytes >= room then return {ids, K.input, input.name, 'max_backlog_bytes'} end
  if unread > waiting then return {ids, K.verdicts, output.name, 'max_backlog'} end
  return {ids, K.input, input.name, 'max_backlog'}
end

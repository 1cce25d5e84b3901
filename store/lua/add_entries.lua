#!lua
-- Add entries to the input, as many as there is room for.
--
-- Keys: input, verdicts, state
-- Arguments: entries, each a flat list of fields; max_backlog
-- Returns: {the new entries' ids, the stream and the group that are furthest behind}
-- Guarantee: unfinished work never passes the limit through us. At maxmemory nothing is written.
-- include lib/basics.lua
-- include lib/streams.lua

local groups = readers(K.input)
local input = slowest(groups) or workers_group(groups)
local waiting = math.max(input.behind, workers_group(groups).behind) + unpublished_lessons()
local output = slowest(readers(K.verdicts))
local unread = output and output.behind or 0

local ids = {}
for i = 1, math.min(#args.entries, args.max_backlog - waiting - unread) do
  ids[i] = call('XADD', K.input, '*', unpack(args.entries[i]))
end
if unread > waiting then return {ids, K.verdicts, output.name} end
return {ids, K.input, input.name}

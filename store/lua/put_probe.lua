#!lua flags=allow-oom
-- Add an entry to one of the two streams over which a worker tries a text for someone.
--
-- Keys: probes, answers
-- Arguments: stream, 'probes' or 'answers'; fields, a flat list
-- Returns: the entry's id.
-- Guarantee: both streams stay short.

local MAX_WAITING = 100

return call('XADD', K[args.stream], 'MAXLEN', MAX_WAITING, '*', unpack(args.fields))

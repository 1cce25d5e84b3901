#!lua flags=allow-oom
-- Take an entry off one of the two streams over which a worker tries a text for someone.
--
-- Keys: probes, answers
-- Arguments: stream, 'probes' or 'answers'; probe, to take only the answer to that one
-- Returns: {id, fields}, or nothing.
-- Guarantee: each entry is taken once.

local stream = K[args.stream]
local entries = args.probe and call('XRANGE', stream, '-', '+')
  or call('XRANGE', stream, '-', '+', 'COUNT', 1)
for _, entry in ipairs(entries) do
  if not args.probe or entry[2][2] == args.probe then
    call('XDEL', stream, entry[1])
    return entry
  end
end

#!lua flags=allow-oom
-- Put an entry on, or take one off, the two streams over which a worker tries a text for someone.
--
-- Keys: probes, answers
-- Arguments: stream, 'probes' or 'answers'; then put, a flat list of fields; or else probe, to
--   take only the answer to that one
-- Returns: the id of what was put, or {id, fields} of what was taken.
-- Guarantee: each entry is taken once, and both streams stay short.

local MAX_WAITING = 100
local stream = K[args.stream]

if args.put then return call('XADD', stream, 'MAXLEN', MAX_WAITING, '*', unpack(args.put)) end
for _, entry in ipairs(call('XRANGE', stream, '-', '+', 'COUNT', args.probe and MAX_WAITING or 1)) do
  if not args.probe or entry[2][2] == args.probe then
    call('XDEL', stream, entry[1])
    return entry
  end
end

#!lua flags=no-writes
-- Return the current versions of the shared data that a worker caches, so that it can tell what to read
-- again. That data is the policy, the campaign signatures, the variants, the log, and the observations of the
-- traffic from which workers decide on a hold.
--
-- Keys: policy_state, a hash with most of the versions; observations, the list of recent observations; state,
--   the hash with the log's last position
-- Arguments: `observed`, the version of the observations that the caller has, which is a count of changes to
--   them. The observations themselves are returned only if the current version differs.
-- Returns: `store.policy.stored.Versions`.
-- include lib/basics.lua

local version, signatures, begun_by, observed =
  unpack(call('HMGET', K.policy_state, 'version', 'signatures', 'hold_begun_by', 'observed'))
observed = tonumber(observed) or 0
local observations = observed ~= args.observed and call('LRANGE', K.observations, 0, -1)
return {now_ms(), version or '', tonumber(signatures) or 0, begun_by or '', observed, observations,
  number_in(K.state, 'head'), number_in(K.policy_state, 'variants')}

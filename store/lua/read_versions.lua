#!lua flags=no-writes
-- Say whether the policy, the signatures, the variants, the observations of the traffic or the log have changed.
--
-- Keys: policy_state, observations, state
-- Arguments: observed, how many observations the caller knows of
-- Returns: `store.policy.stored.Versions`.
-- include lib/basics.lua

local version, signatures, begun_by, observed =
  unpack(call('HMGET', K.policy_state, 'version', 'signatures', 'hold_begun_by', 'observed'))
observed = tonumber(observed) or 0
local observations = observed ~= args.observed and call('LRANGE', K.observations, 0, -1)
return {now_ms(), version or '', tonumber(signatures) or 0, begun_by or '', observed, observations,
  number_in(K.state, 'head'), number_in(K.policy_state, 'variants')}
